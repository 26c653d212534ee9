from payments_worker.domain.evidence import Answer, Evidence, Status
from payments_worker.domain.model import Source
from payments_worker.services import views
from payments_worker.services.forms import AttemptForm
from payments_worker.services.inbound import checkout, evidence

REQUEST = {"card": "tok_4242"}


def ask_gate(world, **fields):
    form = AttemptForm(amount_minor=4990, currency="EUR", method_fingerprint="m", provider="van_a", **fields)
    return checkout.ask(world.core, [checkout.attempt_of(world.core, "p", form)])[0].transaction


def call_back(world, transaction_id, status, **fields):
    answer = Answer(Status(status), amount_minor=4990, currency="EUR", **fields)
    evidence.receive(world.core, [Evidence(transaction_id, Source.CALLBACK, answer)])


def stored_request(world, payment_id="t", index=0):
    return views.find_payment(world.core, payment_id).transactions[index].sealed_request
