"""A table is refused with a FileError, or every value that is taken from it is the one that was meant."""

import re
from contextlib import suppress
from datetime import time, timedelta
from itertools import count
from unicodedata import normalize

import pytest
from hypothesis import given
from hypothesis import strategies as st

from payments_worker.domain.settlement.days import Calendar
from payments_worker.files import FileError, ReadOptions
from payments_worker.files.amounts import Amounts
from payments_worker.services.backlog.imports import import_file
from payments_worker.services.backlog.pacing import PacedIntake
from payments_worker.services.settlement.opening import open_report
from payments_worker.services.settlement.reading import FileReport
from payments_worker.services.settlement.reconcile import Options, reconcile
from payments_worker.settings.settlement import Layout
from tests.limits.fuzzing import spliced, tries
from tests.limits.tables import ZONE, bad_cells, cells, corrupted, payments, saved
from tests.support.pages import ROOT

CALENDAR = Calendar(ZONE, time(), timedelta(days=3), dated_by_settlement=False)
SETTLED = ["transaction_id", "amount", "currency", "date"]
IMPORTED = ["transaction_id", "amount", "currency", "sent_at"]


@pytest.fixture
def save(tmp_path):
    def save(content):
        (tmp_path / "table").write_bytes(content)
        return tmp_path / "table"

    return save


def take_on(world, path):
    return import_file(
        world.core,
        path,
        PacedIntake(world.core, 100),
        defaults={"provider": "van_a"},
        options=ReadOptions(timezone=ZONE.key),
        on_progress=lambda *_: None,
        on_problem=lambda _: None,
    )


@st.composite
def damaged_tables(draw, header, more):
    """`more` gives further columns with a good value for each."""
    rows = [row + list(more.values()) for row in draw(cells(draw(payments)))]
    if draw(st.booleans()):
        return draw(corrupted(draw(saved([*header, *more], rows))))
    for _ in range(draw(st.integers(1, 2))):
        row = rows[draw(st.integers(0, len(rows) - 1))]
        row[draw(st.integers(0, len(row) - 1))] = draw(bad_cells)
    return draw(saved([*header, *more], rows))


def test_a_settlement_file_is_read_right_or_asks_for_a_setting(save):
    outcomes = []

    @tries(80)
    @given(st.data(), payments)
    def read(data, listed):
        path = save(
            data.draw(saved([*SETTLED, "status"], [[*row, "Paid"] for row in data.draw(cells(listed))]))
        )
        try:
            rows = list(FileReport(path, Layout(), CALENDAR).rows(lambda *_: None))
        except FileError as error:
            outcomes.append(re.search("set `(date_order|decimal_separator)`|$", str(error))[1] or str(error))
            return
        outcomes.append("read")
        assert [(row[1], *row[3:6]) for row in rows] == [
            (each.id, each.amount_minor, each.currency, each.at.astimezone(ZONE).date()) for each in listed
        ]

    read()
    assert set(outcomes) <= {"read", "date_order", "decimal_separator"}
    assert outcomes.count("read") > len(outcomes) / 2


def test_each_imported_row_is_stored_right_or_refused(world, save):
    numbers, accepted = count(), []

    @tries(25)
    @given(st.data(), payments)
    def read(data, listed):
        rows = data.draw(cells(listed))
        content = saved(IMPORTED, [[f"{row[0]}-{next(numbers):09}", *row[1:]] for row in rows])
        before = stored_ids()
        result = take_on(world, save(data.draw(content)))

        assert (result.accepted + result.refused, result.stopped) == (len(listed), None)
        meant = {each.id: (each.amount_minor, each.currency, each.at) for each in listed}
        for name in stored_ids() - before:
            stored = world.transaction(name)
            assert (stored.amount_minor, stored.currency, stored.sent_at) == meant[name[:-10]]
            accepted.append(name)

    def stored_ids():
        return {each for (each,) in world.core.database.run("SELECT id FROM payments_worker.transactions")}

    read()
    assert accepted


def test_a_damaged_backlog_is_refused_or_stored(world, save):
    more = {"kind": "charge", "duration_ms": "20", "renewal": "no", "lookup": '{"a": "1"}', "metadata": "{}"}

    @tries(60)
    @given(damaged_tables(IMPORTED, more))
    def read(content):
        with suppress(FileError):
            result = take_on(world, save(content))
            assert all(problem.detail.encode() for problem in result.problems)

    read()
    assert world.core.database.value("SELECT count(*) FROM payments_worker.transactions")


def test_a_damaged_settlement_file_is_refused_or_reconciled(world, save):
    more = {"status": "SUCCESS", "type": "sale", "timezone": "KST", "row_id": "r1", "refund_id": "t1"}
    more |= {"returned": "0", "direction": "C", "provider": "van_a", "note": "none"}
    for name in ("t0", "t1", "000"):
        world.report(name)
    runs = []

    @tries(40)
    @given(damaged_tables(SETTLED, more), st.booleans())
    def read(content, is_own_ledger):
        path = save(content)
        with suppress(FileError):
            ledger = (
                FileReport(path, Layout(), CALENDAR, ["van_a"], is_ledger=True) if is_own_ledger else None
            )
            runs.append(
                reconcile(
                    world.core,
                    "van_a",
                    FileReport(path, Layout(), CALENDAR, ["van_a"]),
                    Options(ledger=ledger),
                )
            )

    read()
    assert runs


@pytest.mark.parametrize("sample", ["statement.xml", "statement.sta"])
def test_a_damaged_statement_is_refused_or_read(world, save, sample):
    world.report("payout-1", kind="transfer")
    read_through = []

    @tries(100)
    @given(corrupted((ROOT / "tests" / "settlement" / "samples" / sample).read_bytes()))
    def read(content):
        with suppress(FileError):
            rows = list(open_report(world.core, "van_a", save(content), {}).rows(lambda *_: None))
            assert all(row[1].isprintable() for row in rows)
            read_through.append(rows)

    read()
    assert any(read_through)


@tries(200)
@given(
    spliced(",", ".", "-", "(", ")", "€", "EUR", "CR", "\xa0", "000", "k", "M"), st.sampled_from([0, 2, 3])
)
def test_an_amount_keeps_every_digit_and_its_sign(cell, exponent):
    with suppress(FileError):
        minor = Amounts(None, lambda: [cell]).minor(cell, exponent, 1)

        assert str(abs(minor)).strip("0") == re.sub("[^0-9]", "", normalize("NFKC", cell)).strip("0")
        assert minor == 0 or (minor < 0) == ("-" in cell or "(" in cell)
