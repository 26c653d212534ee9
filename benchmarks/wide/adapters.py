"""Each adapter's own CPU time, with no network. A double's replies are recorded once and played again."""

import time

from payments_worker.domain.evidence import Status
from payments_worker.providers.double import drive
from tests.providers import test_http_contract as mapped
from tests.providers.builtin import test_contract as built_in

from ..rig import expect
from .measuring import Figure

CONTRACTS = {
    "http": mapped.TestReferenceProtocol,
    "http, mapped": mapped.TestDocumentedMapping,
    "dozn": mapped.TestDoznExample,
    "hyphen": mapped.TestHyphenExample,
    "stripe": built_in.TestStripe,
    "toss": built_in.TestToss,
    "portone": built_in.TestPortOne,
    "adyen": built_in.TestAdyen,
}


def repeated(count, work):
    began = time.process_time()
    for _ in range(count):
        work()
    return Figure(count, time.process_time() - began)


def costs(name, adapter, double, count):
    transaction, replies = double.transaction("order-000001"), []
    double.approve(transaction)

    def record(request):
        replies.append(double.handle(request))
        return replies[-1]

    def inquire():
        played = iter(replies)
        expect(drive(adapter.inquire(transaction), lambda _: next(played)).status, Status.SUCCESS, name)

    if adapter.has_inquiry:
        drive(adapter.inquire(transaction), record)
        yield f"{name}: inquiry", repeated(count, inquire)
    if callback := double.callback(transaction):
        headers, body = {key.lower(): value for key, value in callback[0].items()}, callback[1]

        def hear():
            expect(adapter.read_callback(headers, body).answers[0][0], transaction.id, name)

        yield f"{name}: callback", repeated(count, hear)


def adapters(rig, count):
    for name, contract in CONTRACTS.items():
        yield from costs(name, *contract().build(), count)


SIZES = {adapters: 500}
