from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest

from payments_worker.domain.evidence import Answer, NoAnswerCause, Status
from payments_worker.domain.model import DeclineClass, TimeoutType
from payments_worker.domain.money import AMOUNT_MINOR_MAX
from payments_worker.providers.contract import drive, example_transaction
from payments_worker.providers.declines import declined
from payments_worker.providers.replies import storable
from payments_worker.transport.messages import NoReply, Reply, Request
from tests.providers.mapped import load

REQUEST = Request("GET", "https://provider.example", {})


def concluding(status, requests=1):
    for _ in range(requests):
        yield REQUEST
    return Answer(status)


def answer_after(http_status, headers=None, concludes=Status.FAILED):
    return drive(concluding(concludes), lambda _: Reply(http_status, headers or {}, b""))


@pytest.mark.parametrize("http_status", [301, 307, 401, 429, 500, 503, 599])
def test_no_adapter_can_make_an_outcome_of_an_error(http_status):
    assert answer_after(http_status).status is Status.NO_ANSWER


def test_403_is_a_refused_credential_unless_the_adapter_reads_a_decline():
    assert answer_after(401).credential_refused
    assert answer_after(403, concludes=Status.NO_ANSWER).credential_refused
    assert answer_after(403) == Answer(Status.FAILED)


@pytest.mark.parametrize(
    ("http_status", "header", "seconds"),
    [
        (429, "120", 120),
        (429, None, 5),
        (429, "soon", 5),
        (429, "-1", 5),
        (429, "9" * 5000, 3600),
        (503, "30", 30),
        (503, "Sun, 06 Nov 1994 08:49:37 GMT", 0),
        (503, "Fri, 31 Dec 9999 23:59:59 -0000", 3600),
        (503, None, None),
        (500, "30", None),
    ],
    ids=lambda value: str(value)[:12],
)
def test_provider_gets_the_quiet_it_asks_for(http_status, header, seconds):
    assert answer_after(http_status, header and {"Retry-After": header}).retry_after_seconds == seconds


def test_retry_after_may_be_a_date():
    moment = format_datetime(datetime.now(UTC) + timedelta(minutes=30), usegmt=True)

    assert 1500 < answer_after(503, {"Retry-After": moment}).retry_after_seconds <= 1800


@pytest.mark.parametrize(("replies", "expected"), [(0, TimeoutType.CONNECTION), (1, TimeoutType.SOCKET)])
def test_connection_timeout_means_that_no_request_left(replies, expected):
    left = [Reply(200, {}, b"")] * replies

    def handle(_):
        if not left:
            raise NoReply(TimeoutType.CONNECTION, "refused")
        return left.pop()

    assert drive(concluding(Status.SUCCESS, 2), handle).timeout_type is expected


def test_reason_never_echoes_the_reply():
    def operation():
        return int((yield REQUEST).body)

    answer = drive(operation(), lambda _: Reply(200, {}, b"card 4242"))

    assert answer == Answer(Status.NO_ANSWER, reason="unreadable HTTP 200 reply (ValueError)")


def test_text_is_made_safe_to_store():
    answer = storable(
        Answer(Status.SUCCESS, 1, "eur", "a\x00\ud800" + "b" * 999, {"card": "4242"}, captured=1)
    )

    assert answer == Answer(Status.SUCCESS, 1, "EUR", "a\ufffd\ufffd" + "b" * 252, "\ufffd")


@pytest.mark.parametrize("amount", [True, 1.0, "1", -1, AMOUNT_MINOR_MAX + 1])
def test_unusable_amount_spoils_a_success_but_not_a_decline(amount):
    assert storable(Answer(Status.SUCCESS, amount, "EUR")).status is Status.NO_ANSWER
    assert storable(Answer(Status.FAILED, amount)) == Answer(Status.FAILED)


@pytest.mark.parametrize("returned", [None, Answer("SUCCESS"), Answer(Status.FAILED, decline_class="firm")])
def test_malformed_answer_is_no_answer(returned):
    assert storable(returned).status is Status.NO_ANSWER


@pytest.mark.parametrize(
    ("code", "advice", "expected", "wait_seconds"),
    [
        ("51", None, DeclineClass.SOFT, None),
        ("43", "40", DeclineClass.HARD, None),
        ("54", None, DeclineClass.CUSTOMER_ACTION, None),
        ("ZZ9", None, DeclineClass.SOFT, None),
        (None, None, DeclineClass.SOFT, None),
        ("05", None, DeclineClass.HARD, None),
        ("51", "03", DeclineClass.HARD, None),
        ("51", "26", DeclineClass.SOFT, 2 * 86400),
    ],
)
def test_decline_is_classed_by_advice_then_override_then_table(code, advice, expected, wait_seconds):
    answer = declined(code, {"05": DeclineClass.HARD}, advice_code=advice)

    assert answer == Answer(
        Status.FAILED, code=code, decline_class=expected, retry_after_seconds=wait_seconds
    )


def test_late_reply_code_is_no_answer_whatever_the_advice():
    answer = declined("68", {}, advice_code="03")

    assert (answer.status, answer.code) == (Status.NO_ANSWER, "68")


@pytest.mark.parametrize(
    ("reference", "said", "cause"),
    [
        ("t", Reply(429, {}, b""), NoAnswerCause.RATE_LIMITED),
        ("t", Reply(503, {"retry-after": "3"}, b""), NoAnswerCause.SERVER_ERROR),
        ("t", Reply(500, {}, b""), NoAnswerCause.SERVER_ERROR),
        ("..", None, NoAnswerCause.OUR_REQUEST),
        ("\ud800", None, NoAnswerCause.OUR_REQUEST),
        ("t", Reply(302, {}, b""), None),
        ("t", Reply(200, {}, b"{}"), None),
    ],
)
def test_no_answer_names_its_cause(reference, said, cause):
    answer = drive(load().inquire(example_transaction(reference)), lambda _: said)

    assert (answer.status, answer.cause) == (Status.NO_ANSWER, cause)
