"""What may be sent to us, and the limits on it."""

import json
import re
from datetime import UTC, datetime
from itertools import chain
from typing import Annotated, Any, Literal, TypeVar

from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WithJsonSchema,
)

from ..domain.model import DeclineClass, Kind, TimeoutType
from ..domain.money import AMOUNT_MINOR_MAX, EXPONENTS
from ..providers.replies import UNSTORABLE
from ..settings.values import describe_errors
from ..telemetry.tracing import read_traceparent

ID_LENGTH_MAX = 200
NESTING_MAX = 32
OBJECT_BYTES_MAX = 64 * 1024
BATCH_MAX = 1000
DIGITS_MAX = 1000

_NUMBER_LIMIT = 10**DIGITS_MAX
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
_LATEST = datetime(3000, 1, 1, tzinfo=UTC)
_as_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=str).encode


class BadInput(ValueError):
    """The message names the field."""


def is_storable(text: str) -> bool:
    return not UNSTORABLE.search(text)


def _one_line(text: str) -> str:
    if not text.isprintable() and _CONTROL.search(text):
        raise ValueError("must hold no control character (such as NUL or a line break) and no lone surrogate")
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _reference(text: str) -> str:
    if text in (".", ".."):
        raise ValueError('cannot be "." or "..", which no address can hold')
    return _one_line(text)


def _currency(code: str) -> str:
    if code.upper() not in EXPONENTS:
        raise ValueError("must be an ISO 4217 code, such as EUR")
    return code.upper()


def _written_time(value: object) -> object:
    if not isinstance(value, datetime) and not (isinstance(value, str) and value[4:5] == "-"):
        raise ValueError("must be a time with its zone, such as 2027-01-02T14:02:31Z")
    return value


def _instant(moment: datetime) -> datetime:
    if not _EARLIEST < moment < _LATEST:
        raise ValueError("is not a plausible time")
    return moment.astimezone(UTC)


def _json_object(value: dict[str, Any]) -> dict[str, Any]:
    """Checked as text where possible: a full batch can hold millions of values."""
    level: list[Any] = [value]
    for _ in range(NESTING_MAX):
        inside = list(
            chain.from_iterable(each.values() if isinstance(each, dict) else each for each in level)
        )
        if any(type(each) is int and not -_NUMBER_LIMIT < each < _NUMBER_LIMIT for each in inside):
            raise ValueError(f"holds a number of more than {DIGITS_MAX} digits; send it as text")
        if not (level := [each for each in inside if isinstance(each, (dict, list))]):
            break
    else:
        raise ValueError(f"is nested deeper than {NESTING_MAX} levels")
    try:
        text = _as_json(value)
    except ValueError:
        raise ValueError("must hold no NaN or Infinity") from None
    if not is_storable(text) or "\\u0000" in text.replace("\\\\", ""):
        raise ValueError("must hold no NUL and no lone surrogate")
    if len(text.encode()) > OBJECT_BYTES_MAX:
        raise ValueError(f"is larger than {OBJECT_BYTES_MAX} bytes")
    return value


def _integer_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


_Bounded = Annotated[
    str,
    Field(min_length=1, max_length=ID_LENGTH_MAX),
    BeforeValidator(_integer_as_text),
    WithJsonSchema({"type": ["string", "integer"], "minLength": 1, "maxLength": ID_LENGTH_MAX}),
]
Reference = Annotated[_Bounded, AfterValidator(_reference)]
Text = Annotated[_Bounded, AfterValidator(_one_line)]
Key = Annotated[str, Field(min_length=1, max_length=300), AfterValidator(_one_line)]
Traceparent = Annotated[str | None, BeforeValidator(read_traceparent), WithJsonSchema({})]
Reason = Annotated[str, Field(min_length=1, max_length=2000), AfterValidator(_one_line)]
Amount = Annotated[int, Field(strict=True, ge=0, le=AMOUNT_MINOR_MAX)]
Currency = Annotated[str, Field(min_length=3, max_length=3), AfterValidator(_currency)]
Instant = Annotated[AwareDatetime, BeforeValidator(_written_time), AfterValidator(_instant)]
JsonObject = Annotated[dict[str, Any], AfterValidator(_json_object)]


class Form(BaseModel):
    # A misspelt payment_id that was ignored would hide a double charge.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


AnyForm = TypeVar("AnyForm", bound=Form)


def read_form(form: type[AnyForm], fields: object) -> AnyForm:
    try:
        return form.model_validate(fields)
    except ValidationError as error:
        raise BadInput(describe_errors(error)) from None


class RequestForm(Form):
    """What a provider is asked for."""

    amount_minor: Amount
    currency: Currency
    kind: Kind = Kind.CHARGE
    merchant_id: Text | None = None
    order_id: Text | None = None
    lookup: Annotated[dict[Text, Text], Field(max_length=20)] | None = None
    metadata: JsonObject | None = None


class TransactionForm(RequestForm):
    """What reports and new attempts have in common."""

    original_transaction_id: Reference | None = None
    renewal: Annotated[bool, Field(strict=True)] = False
    traceparent: Traceparent = None
    request: JsonObject | None = Field(None, repr=False)
    alternate_requests: Annotated[dict[Text, JsonObject], Field(max_length=20)] | None = Field(
        None, repr=False
    )


class ReportForm(TransactionForm):
    transaction_id: Reference
    provider: Text
    timeout_type: TimeoutType
    sent_at: Instant
    payment_id: Reference | None = None
    idempotency_key: Key | None = None
    duration_ms: Annotated[int, Field(strict=True, ge=0, lt=2**31)] | None = None
    segment: Literal["pg_van", "van_bank"] | None = None
    provider_reference: Text | None = None
    method_fingerprint: Text | None = None
    expected_by: Instant | None = None


class AttemptForm(TransactionForm):
    method_fingerprint: Text
    provider: Text | None = None


class AnswerForm(Form):
    """What a provider said."""

    status: Literal["SUCCESS", "FAILED", "PROCESSING", "REVERSED", "RETURNED", "NOT_FOUND"]
    amount_minor: Amount | None = None
    paid_minor: Amount | None = None
    returned_minor: Amount | None = None
    currency: Currency | None = None
    provider_reference: Text | None = None
    code: Text | None = None
    advice_code: Text | None = None
    decline_class: DeclineClass | None = None
    captured: Annotated[bool, Field(strict=True)] | None = None
    disputed: Annotated[bool, Field(strict=True)] | None = None


class EvidenceForm(AnswerForm):
    # The gateway may pass on a provider's body whole.
    model_config = ConfigDict(extra="ignore")

    transaction_id: Reference
    provider: Text
    payment_id: Reference | None = None
    kind: Kind | None = None
    merchant_id: Text | None = None
    order_id: Text | None = None


class AnsweredForm(RequestForm):
    transaction_id: Reference
    payment_id: Reference
    provider: Text
    sent_at: Instant | None = None
    idempotency_key: Key | None = None
    method_fingerprint: Text | None = None
    answer: AnswerForm | None = None
    opens_payment: Annotated[bool, Field(strict=True)] = False
