import json

from payments_worker.domain.evidence import Answer, Evidence, Status
from payments_worker.domain.model import Source
from payments_worker.services import views
from payments_worker.services.forms import AttemptForm
from payments_worker.services.inbound import checkout, evidence
from payments_worker.store import events

REQUEST = {"card": "tok_4242"}


def ask_gate(world, **fields):
    form = AttemptForm(amount_minor=4990, currency="EUR", method_fingerprint="m", provider="van_a", **fields)
    return checkout.ask(world.core, [checkout.attempt_of(world.core, "p", form)])[0].transaction


def call_back(world, transaction_id, status, **fields):
    answer = Answer(Status(status), amount_minor=4990, currency="EUR", **fields)
    evidence.receive(world.core, [Evidence(transaction_id, Source.CALLBACK, answer)])


def stored_request(world, payment_id="t", index=0):
    return views.find_payment(world.core, payment_id).transactions[index].sealed_request


def paid(world, transaction_id, provider="van_a", **fields):
    """It timed out, and our inquiry has found that it succeeded."""
    world.seed(
        transaction_id, provider, **{key: fields[key] for key in fields.keys() & {"amount_minor", "kind"}}
    )
    world.report(transaction_id, provider=provider, **fields)
    world.run(seconds=1)


def amounts(world, transaction_id):
    found = world.transaction(transaction_id)
    return found.state, found.paid_minor, found.returned_minor


def ledger_amounts(world, transaction_id):
    ledger = world.van_a.ledger
    status, found = ledger.status(transaction_id), ledger.amounts(transaction_id)
    return status.replace("RETURNED", "REVERSED"), found.paid_minor, found.returned_minor


def last_event(world, transaction_id):
    told = (
        each for each in events.feed(world.core.database, 0, 100_000) if each.type.startswith("transaction.")
    )
    return [
        data for each in told if (data := json.loads(bytes(each.data)))["transaction_id"] == transaction_id
    ][-1]
