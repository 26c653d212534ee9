import json
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from msgspec.structs import replace
from requests.structures import CaseInsensitiveDict

from payments_worker.domain.model import Kind
from payments_worker.providers.double import Double, drive
from payments_worker.providers.registry import load_providers
from payments_worker.settings import Settings
from payments_worker.transport.messages import Reply

ROOT = Path(__file__).parents[3]
# Requests go to a double's `handle`; nothing resolves or connects to this name.
BASE_URL = "http://double.invalid"


def outside_file(name):
    path = ROOT.parent / "shared" / "providers" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is other people's work, and is not in this repository")
    return json.loads(path.read_text())


def configured(adapter, **settings):
    section = {"adapter": adapter, "base_url": BASE_URL, **settings}
    return load_providers(Settings(providers={"double": section}))["double"]


def reply(status, body, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply(status, CaseInsensitiveDict(headers), json.dumps(body).encode())


def parts(request):
    url = urlsplit(request.url)
    return [unquote(part) for part in url.path.split("/")[1:]], dict(parse_qsl(url.query))


class Provider(Double):
    """A double with its adapter, so that a test reads as a conversation."""

    def __init__(self, name, settings):
        self.section = {"adapter": name, **settings}
        self.adapter = configured(name, **settings)
        self.requests = []
        self.stored_replies = {}
        # Replies for the next POSTs, which then move no money.
        self.faults = []

    def approve(self, transaction, **more):
        if transaction.kind in (Kind.CHARGE, Kind.TRANSFER):
            return self.approve_charge(transaction, **more)
        return self.approve_operation(transaction, **more)

    def operation(self, charge, kind, reference, amount_minor):
        return replace(super().operation(charge, kind, reference, amount_minor), lookup=self.naming(charge))

    def naming(self, charge):
        """The `lookup` by which a report of an operation names this charge."""
        return

    def inquire(self, transaction):
        return drive(self.adapter.inquire(transaction), self.handle)

    def send(self, transaction, request=None):
        request = self.stored_request(transaction) if request is None else request
        return drive(self.adapter.send(transaction, request), self.handle)

    def reverse(self, transaction):
        return drive(self.adapter.reverse(transaction), self.handle)

    def hear(self, headers, body):
        return self.adapter.read_callback(headers, body).answers

    def page(self, day, cursor=None):
        operation = self.adapter.settlement_page(day, cursor)
        try:
            request = next(operation)
            while True:
                request = operation.send(self.handle(request))
        except StopIteration as stop:
            return stop.value

    def pages(self, day):
        cursor = None
        while True:
            rows, cursor = self.page(day, cursor)
            yield rows
            if cursor is None:
                return

    def settlement(self, day):
        return [row for page in self.pages(day) for row in page]

    def once(self, key, act):
        """The first reply under a key is the reply for ever."""
        if key not in self.stored_replies:
            self.stored_replies[key] = self.faults.pop(0) if self.faults else act()
        return self.stored_replies[key]
