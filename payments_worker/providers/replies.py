"""What every adapter shares: no answer is not an outcome, and every answer is safe to store."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import quote

import msgspec

from ..domain.evidence import Answer, NoAnswerCause, Status, no_answer
from ..domain.model import DeclineClass, Kind, TimeoutType
from ..domain.money import AMOUNT_MINOR_MAX
from ..transport.messages import DONE, NoReply, Operation, Reply, reaches_peer

TEXT_LENGTH_MAX = 255
QUIET_SECONDS_DEFAULT = 5.0
QUIET_SECONDS_MAX = 3600.0
_ADVICE_SECONDS_MAX = 366 * 86400.0
# What PostgreSQL cannot hold in text or JSON.
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


class Unanswered(Exception):
    """Ends an operation with no answer. The message goes in the history: never quote the provider in it."""


def guarded(operation: Operation[Answer]) -> Operation[Answer]:
    """Run an adapter's operation so that it always ends in an answer that is safe to believe and store.

    The adapter sees each reply, except one that asks for quiet. It may read a 403, which some providers
    use for declines, but whatever it concludes after a redirect, a 401 or a 5xx is no answer.
    """
    reply = None
    try:
        step = next(operation)
        while True:
            latest = yield step
            if latest is not DONE or reaches_peer(step):
                reply = latest
            if latest.status >= 429 and (quiet_seconds := _quiet_seconds(latest)) is not None:
                return http_error(latest.status, retry_after_seconds=quiet_seconds)
            step = operation.send(latest)
    except StopIteration as stop:
        answer = storable(stop.value)
    except NoReply as error:
        earlier_one_left = reply is not None and error.timeout_type is TimeoutType.CONNECTION
        timeout_type = TimeoutType.SOCKET if earlier_one_left else error.timeout_type
        answer = Answer(Status.NO_ANSWER, timeout_type=timeout_type, may_still_leave=error.may_still_leave)
        answer.reason = storable_text(error.reason)
        return answer
    except Unanswered as error:
        answer = storable(no_answer(str(error)))
    except Exception as error:
        # The message may echo the reply or the stored request, so only the class is named.
        what = "could not build the request" if reply is None else f"unreadable HTTP {reply.status} reply"
        answer = no_answer(f"{'the call failed' if reply is DONE else what} ({type(error).__name__})")
    finally:
        # Others may be waiting on what it holds, such as the turn to fetch a token.
        operation.close()
    if reply is None and answer.status is Status.NO_ANSWER:
        # The provider was never asked, so this must not count against its health.
        answer.cause = NoAnswerCause.OUR_REQUEST
    return answer if reply is None or reply.status < 300 else _after_error(answer, reply.status)


def _after_error(answer: Answer, status: int) -> Answer:
    unanswered = answer.status is Status.NO_ANSWER
    if status == 401 or (status == 403 and unanswered and answer.retry_after_seconds is None):
        reason = f"HTTP {status}: our credentials were refused"
        return Answer(Status.NO_ANSWER, code=answer.code, credential_refused=True, reason=reason)
    if status < 400 or status >= 500:
        return http_error(status, answer.code)
    return answer


def http_error(status: int, code: str | None = None, *, retry_after_seconds: float | None = None) -> Answer:
    """No answer, because of an error that says nothing about the transaction."""
    answer = Answer(Status.NO_ANSWER, code=code, retry_after_seconds=retry_after_seconds)
    answer.reason = f"HTTP {status}"
    if status == 429 or status >= 500:
        answer.cause = NoAnswerCause.RATE_LIMITED if status == 429 else NoAnswerCause.SERVER_ERROR
    return answer


def _quiet_seconds(reply: Reply) -> float | None:
    if reply.status not in (429, 503):
        return None
    seconds = _retry_after(reply.headers.get("retry-after", "").strip())
    if seconds is None:
        return QUIET_SECONDS_DEFAULT if reply.status == 429 else None
    return min(max(seconds, 0.0), QUIET_SECONDS_MAX)


def _retry_after(header: str) -> float | None:
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header):
        return float(header)
    try:
        moment = parsedate_to_datetime(header)
    except (ValueError, OverflowError):
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()


def storable(answer: Answer) -> Answer:
    """The answer, changed in place so that no value of a provider's can make a batch's write fail."""
    if type(answer) is not Answer or type(answer.status) is not Status:
        return no_answer("the adapter returned something other than an Answer with a Status")
    for amount in (answer.amount_minor, answer.paid_minor, answer.returned_minor):
        if amount is not None and (type(amount) is not int or not 0 <= amount <= AMOUNT_MINOR_MAX):
            if answer.status is Status.SUCCESS:
                return no_answer("a success whose amount is not a whole number of minor units in range")
            if answer.status in (Status.REVERSED, Status.RETURNED):
                return no_answer("a return whose amount is not a whole number of minor units in range")
            answer.amount_minor = answer.paid_minor = answer.returned_minor = None
    if answer.others:
        answer.others = tuple(map(storable, answer.others))
    if answer.movement_id is not None:
        answer.movement_id = storable_text(answer.movement_id)
    if answer.kind is not None and type(answer.kind) is not Kind:
        return no_answer("the adapter's kind is not a Kind")
    if (within := answer.expected_within_seconds) is not None:
        answer.expected_within_seconds = _seconds(within, _ADVICE_SECONDS_MAX)
    if answer.currency is not None:
        answer.currency = storable_text(answer.currency).upper()
    if answer.provider_reference is not None:
        answer.provider_reference = storable_text(answer.provider_reference)
    if answer.code is not None:
        answer.code = storable_text(answer.code)
    if answer.reason is not None:
        answer.reason = storable_text(answer.reason)
    if answer.captured is not None and type(answer.captured) is not bool:
        answer.captured = None
    if answer.cause is not None and type(answer.cause) is not NoAnswerCause:
        answer.cause = None
    if answer.decline_class is not None and type(answer.decline_class) is not DeclineClass:
        return no_answer("the adapter's decline_class is not a DeclineClass")
    if (wait := answer.retry_after_seconds) is not None:
        longest = QUIET_SECONDS_MAX if answer.status is Status.NO_ANSWER else _ADVICE_SECONDS_MAX
        answer.retry_after_seconds = _seconds(wait, longest)
    return answer


def _seconds(given: float, longest: float) -> float | None:
    return min(given, longest) if type(given) in (int, float) and given >= 0 else None


def storable_text(value: object) -> str:
    # A list or an object where text belongs could hold anything, the stored request included.
    text = str(value)[:TEXT_LENGTH_MAX] if isinstance(value, (str, int)) else "\ufffd"
    return text if text.isprintable() else UNSTORABLE.sub("\ufffd", text)


def read_json(reply: Reply) -> dict[str, Any]:
    """The reply's JSON object, whatever its HTTP status."""
    try:
        return _decode_object(reply.body)
    except (ValueError, RecursionError):
        raise Unanswered(f"HTTP {reply.status} without a JSON object") from None


_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


def segment(value: str) -> str:
    """An id as one segment of a path. Servers read even %2E%2E as "..", so such ids are never sent."""
    if value in ("", ".", ".."):
        raise Unanswered('an id that is empty, "." or ".." cannot be put in a path')
    return quote(value, safe="")
