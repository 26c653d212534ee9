import json
import re

import pytest
from click.testing import CliRunner

from payments_worker.cli import context, main
from payments_worker.domain.evidence import Answer, Evidence, Status
from payments_worker.domain.model import Source
from payments_worker.services.writing.apply import apply

HEADER = "transaction_id,amount,currency,status,date"


class Desk:
    """An operator at the real command, in a world on simulated time."""

    def __init__(self, world, directory):
        self.world, self.directory = world, directory

    def file(self, *rows, header=HEADER, name="report.csv"):
        path = self.directory / name
        path.write_text("\n".join([header, *rows]) + "\n")
        return path

    def invoke(self, path, *options, provider="van_a"):
        arguments = ["reconcile", path, "--provider", provider, *options]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    def read(self, path, *options):
        result = self.invoke(path, "--json", *options)
        assert result.exit_code == 0, result.output
        found = json.loads(result.stdout.splitlines()[-1])
        return found | {"exceptions": [tuple(each.values()) for each in found["exceptions"]]}

    def reconcile(self, *rows, header=HEADER, options=()):
        return self.read(self.file(*rows, header=header), *options)

    def given(self, transaction_id, status=None, captured=None, **fields):
        """A reported transaction, and what a callback has said of it."""
        self.world.report(transaction_id, **fields)
        if status:
            self.call_back(transaction_id, status, captured)

    def call_back(self, transaction_id, status, captured=None):
        told = self.world.transaction(transaction_id)
        answer = Answer(Status(status), told.amount_minor, told.currency, captured=captured)
        apply(self.world.core, [Evidence(transaction_id, Source.CALLBACK, answer)])

    def told(self, transaction_id=None):
        """The events since the one that every report gets."""
        types = [each.removeprefix("transaction.") for each in self.world.events(transaction_id)]
        return [each for each in types if each != "checking"]

    def records(self):
        """All that a report can change, but for the note of which runs have listed a row."""
        run = self.world.core.database.run
        rows = "SELECT t::text FROM payments_worker.{} t ORDER BY 1"
        records = {
            table: run(rows.format(table))
            for table in ("transactions", "history", "events", "cases", "inbox")
        }
        records["transactions"] = [
            re.sub(r',?""runs"":\[[\d,]*\]', "", row) for (row,) in records["transactions"]
        ]
        return records | {
            "payments": run("SELECT id, state, last_sequence FROM payments_worker.payments ORDER BY 1")
        }


@pytest.fixture
def make_desk(make_world, tmp_path, monkeypatch):
    def make(**van_a):
        world = make_world(providers={"van_a": van_a})
        monkeypatch.setattr(context, "open_core", lambda: world.core)
        return Desk(world, tmp_path)

    return make


@pytest.fixture
def desk(make_desk):
    return make_desk()
