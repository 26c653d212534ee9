"""A provider that speaks the reference protocol, with holds, parts, operations and returns."""

import json
from datetime import UTC, datetime
from urllib.parse import unquote, urlsplit

from payments_worker.domain.model import Kind
from payments_worker.providers.contract import Double
from payments_worker.transport.webhooks import signed_headers
from tests.providers.mapped import SECRET, reply


class Books(Double):
    operations = (Kind.CAPTURE, Kind.VOID, Kind.REFUND)

    def __init__(self):
        self.rows, self.keys, self.callbacks = {}, set(), []

    def handle(self, request):
        match request.method, [unquote(part) for part in urlsplit(request.url).path.split("/")[2:]]:
            case "POST", []:
                sent = json.loads(request.body)
                reference = sent["transaction_id"]
                if request.headers["Idempotency-Key"] not in self.keys:
                    self.keys.add(request.headers["Idempotency-Key"])
                    self.run(
                        reference, sent["kind"], sent["amount_minor"], sent.get("original_transaction_id")
                    )
            case method, [reference, *_]:
                if reference not in self.rows:
                    return reply({"status": "NOT_FOUND"}, 404)
                if method == "POST":
                    self.send_back(reference, self.left(reference), "REVERSED")
        return reply(self.rows[reference])

    def run(self, reference, kind, amount_minor, charge=None, **fields):
        self.rows[reference] = {"transaction_id": reference, "provider_reference": f"N{len(self.rows)}"}
        money = {"amount_minor": amount_minor, "currency": "EUR", "returned_minor": 0}
        self.change(reference, **{"kind": kind, "status": "SUCCESS", **money, **fields})
        if kind == "capture":
            self.change(charge, captured=True, paid_minor=amount_minor)
        elif charge:
            self.send_back(charge, amount_minor, "REVERSED")

    def change(self, reference, **fields):
        self.rows[reference] |= fields
        body = json.dumps(self.rows[reference]).encode()
        self.callbacks.append((signed_headers([SECRET], "id", datetime.now(UTC), body), body))

    def left(self, reference):
        row = self.rows[reference]
        return row.get("paid_minor", row["amount_minor"]) - row["returned_minor"]

    def send_back(self, reference, amount_minor, status):
        if amount_minor:
            status = status if amount_minor == self.left(reference) else "SUCCESS"
            returned = self.rows[reference]["returned_minor"] + amount_minor
            self.change(reference, status=status, returned_minor=returned)

    def approve(self, transaction, **fields):
        order = (transaction.kind, transaction.amount_minor, transaction.original_transaction_id)
        self.run(transaction.id, *order, **fields)

    def decline(self, transaction):
        self.approve(transaction, status="FAILED", code="51")

    def leave_processing(self, transaction):
        self.approve(transaction, status="PROCESSING")

    def hold(self, charge):
        self.approve(charge, captured=False)

    def capture(self, charge, amount_minor):
        self.change(charge.id, captured=True, paid_minor=amount_minor)

    def give_back(self, charge, amount_minor):
        self.send_back(charge.id, amount_minor, "REVERSED")

    def dispute(self, charge):
        self.change(charge.id, disputed=True)

    def take_back(self, transaction):
        self.send_back(transaction.id, self.left(transaction.id), "RETURNED")

    def paid_minor(self, transaction):
        has_moved = self.rows.get(transaction.id, {}).get("status") in ("SUCCESS", "REVERSED", "RETURNED")
        return self.left(transaction.id) if has_moved else 0

    def callback(self, transaction):
        return self.callbacks[-1]

    def sent_callbacks(self):
        return self.callbacks
