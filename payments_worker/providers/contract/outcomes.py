"""The contract on outcomes: garbage, awkward ids, lost replies and forged callbacks."""

from collections.abc import Callable, Iterator
from unittest import SkipTest
from urllib.parse import urlsplit

from msgspec.structs import replace

from ...domain.evidence import Answer, Status
from ...transport.messages import Operation, Reply, Request
from ..adapter import BadSignature, UnreadableCallback
from ..double import BlockingDouble, drive
from ..facts import TransactionFacts
from .checks import Suite, expect, expect_status, expect_success, losing_reply, needs

_JSON = {"content-type": "application/json"}
_NO_ANSWERS = (
    Reply(200, {"content-type": "text/html"}, b"<html>Down for maintenance</html>"),
    Reply(200, _JSON, b""),
    Reply(200, _JSON, b"{}"),
    Reply(200, _JSON, b"null"),
    Reply(200, _JSON, b'{"status": "SOMETHING_NEW"}'),
    Reply(302, {"location": "/login"}, b""),
    Reply(400, _JSON, b"{}"),
    Reply(401, _JSON, b"{}"),
    Reply(403, {}, b"Forbidden"),
    Reply(404, {}, b"Not Found"),
    Reply(404, _JSON, b"{}"),
    Reply(429, _JSON, b"{}"),
    Reply(500, _JSON, b"{}"),
)

Operate = Callable[[TransactionFacts], Operation[Answer]]


class Outcomes(Suite):
    def test_inquiry_finds_a_success_and_moves_no_money(self) -> None:
        self.double.approve(self.transaction)
        for _ in range(2):
            expect_success(self._inquire(), self.transaction)
        self._expect_paid(self.transaction, times=1)

    def test_inquiry_gives_the_providers_amount_and_not_ours(self) -> None:
        theirs = replace(self.transaction, amount_minor=self.transaction.amount_minor + 100)
        self.double.approve(theirs)
        expect_success(self._inquire(), theirs)

    def test_inquiry_finds_a_decline(self) -> None:
        self.double.decline(self.transaction)
        expect_status(self._inquire(), Status.FAILED if self.double.tells_decline else Status.NO_ANSWER)

    def test_inquiry_finds_work_in_progress(self) -> None:
        self.double.leave_processing(self.transaction)
        expect_status(
            self._inquire(), Status.PROCESSING if self.double.tells_processing else Status.NO_ANSWER
        )
        self._expect_paid(self.transaction, times=0)

    def test_inquiry_does_not_find_what_never_arrived(self) -> None:
        self.double.approve(self.double.transaction("order-0000012"))
        expect_status(self._inquire(), Status.NOT_FOUND if self.double.tells_not_found else Status.NO_ANSWER)
        self._expect_paid(self.transaction, times=0)

    def test_a_reply_about_another_reference_is_no_outcome(self) -> None:
        needs(self.adapter.has_inquiry and self.double.echoes_reference, "inquiry that echoes the reference")
        other = self.double.transaction("order-000002")
        self.double.approve(other)
        if isinstance(self.double, BlockingDouble):
            self.double.answer_about(other)
            expect_status(self._inquire(), Status.NO_ANSWER, Status.NOT_FOUND)
            return
        replies: list[Reply] = []

        def record(request: Request) -> Reply:
            replies.append(self.double.handle(request))
            return replies[-1]

        expect_success(drive(self.adapter.inquire(other), record), other)
        # The first inquiry may also have fetched a token, so it is the second that is replayed.
        replies.clear()
        drive(self.adapter.inquire(other), record)
        answer = drive(
            self.adapter.inquire(self.transaction),
            lambda request: replies.pop(0) if replies else self.double.handle(request),
        )
        expect_status(answer, Status.NO_ANSWER, Status.NOT_FOUND)

    def test_garbage_is_no_answer(self) -> None:
        if isinstance(self.double, BlockingDouble):
            for garbage in self.double.garble():
                for operate in self._operations():
                    answer = drive(operate(self.transaction), self.double.handle)
                    expect(answer.status is Status.NO_ANSWER, f"{garbage!r} is no answer", answer)
            return
        for operate in self._operations():
            for reply in _NO_ANSWERS:
                answer = drive(operate(self.transaction), lambda _: reply)  # noqa: B023
                promise = f"HTTP {reply.status} {reply.body!r} is no answer to {operate.__name__}"
                expect(answer.status is Status.NO_ANSWER, promise, answer)

    def test_no_id_changes_the_path(self) -> None:
        needs(not isinstance(self.double, BlockingDouble), "paths")
        for number, reference in enumerate(("..", ".", "../../admin", "a/b", "a?b=c#d")):
            transaction = replace(self.transaction, id=reference, idempotency_key=f"order-30000{number}")
            for operate in self._operations():
                urls = self._urls(operate(transaction))
                expect(
                    not any(reference in url for url in urls if len(reference) > 2), "ids are escaped", urls
                )
                paths = [urlsplit(url).path.lower().replace("%2e", ".") for url in urls]
                expect(not {".", ".."} & set("/".join(paths).split("/")), "no segment is . or ..", urls)

    def test_send_pays_once_and_is_found(self) -> None:
        needs(self._can_send, "send")
        expect_success(drive(self._send(self.transaction), self.double.handle), self.transaction)
        self._expect_paid(self.transaction, times=1)
        if self.adapter.has_inquiry:
            expect_success(self._inquire(), self.transaction)

    def test_resend_after_a_lost_reply_pays_once(self) -> None:
        needs(self._can_send and self.adapter.settings.idempotency_window, "idempotency keys")
        for position in range(self.adapter.requests_per_operation):
            transaction = self.double.transaction(f"order-10000{position}")
            drive(losing_reply(self._send(transaction), position), self.double.handle)
            expect_success(drive(self._send(transaction), self.double.handle), transaction)
            self._expect_paid(transaction, times=1)

    def test_reversal_gives_the_money_back_once_whichever_reply_is_lost(self) -> None:
        needs(self._can_reverse, "reversal")
        for position in range(self.adapter.requests_per_operation + 1):
            transaction = self.double.transaction(f"order-20000{position}")
            self.double.approve(transaction)
            drive(losing_reply(self.adapter.reverse(transaction), position), self.double.handle)
            for _ in range(2):
                answer = drive(self.adapter.reverse(transaction), self.double.handle)
                expect_status(answer, Status.REVERSED, Status.PROCESSING)
            self._expect_paid(transaction, times=0)
            if self.adapter.has_inquiry:
                answer = drive(self.adapter.inquire(transaction), self.double.handle)
                expect_status(answer, Status.REVERSED, Status.PROCESSING)

    def test_reversal_leaves_other_payments_alone(self) -> None:
        needs(self._can_reverse, "reversal")
        other = self.double.transaction("order-0000012")
        self.double.approve(other)
        drive(self.adapter.reverse(self.transaction), self.double.handle)
        self._expect_paid(other, times=1)

    def test_callback_names_our_reference(self) -> None:
        answers = self.adapter.read_callback(*self._callback()).answers
        expect([reference for reference, _ in answers] == [self.transaction.id], "it names our id", answers)
        if answers[0][1].status is not Status.HINT:
            expect_success(answers[0][1], self.transaction)

    def test_forged_callback_is_not_believed(self) -> None:
        headers, body = self._callback()
        forged = body.replace(self.transaction.id.encode(), b"order-000002")
        for attempt in (forged, b"", b"\xff", b"[]", b"{}"):
            try:
                answers = self.adapter.read_callback(headers, attempt).answers
            except (BadSignature, UnreadableCallback):
                continue
            expect(
                all(answer.status is Status.HINT for _, answer in answers), "it is at most a hint", answers
            )

    def _inquire(self) -> Answer:
        needs(self.adapter.has_inquiry, "inquiry")
        return drive(self.adapter.inquire(self.transaction), self.double.handle)

    def _operations(self) -> Iterator[Operate]:
        if self.adapter.has_inquiry:
            yield self.adapter.inquire
        if self._can_send:
            yield self._send
        if self._can_reverse:
            yield self.adapter.reverse

    def _urls(self, operation: Operation[Answer]) -> list[str]:
        urls = []

        def record(request: Request) -> Reply:
            urls.append(request.url)
            return self.double.handle(request)

        drive(operation, record)
        return urls

    def _callback(self) -> tuple[dict[str, str], bytes]:
        self.double.approve(self.transaction)
        if (callback := self.double.callback(self.transaction)) is None:
            raise SkipTest("the provider has no callbacks")
        return {name.lower(): value for name, value in callback[0].items()}, callback[1]

    def _expect_paid(self, transaction: TransactionFacts, *, times: int) -> None:
        self._expect_ledger(transaction, times * transaction.amount_minor)
