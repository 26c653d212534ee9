"""Everything that a user can tell the sandbox, and the checks on it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Any, Literal, TypeVar

import iso4217
import msgspec
from msgspec import Meta, Struct
from standardwebhooks import Webhook

Kind = Literal["charge", "transfer", "capture", "void", "refund"]
Status = Literal["SUCCESS", "FAILED", "PROCESSING", "REVERSED", "RETURNED"]
CallKind = Literal["send", "inquiry", "reversal", "list"]
# What can befall a success without a call from the gateway.
Incident = Literal[
    "refund", "fail_refund", "bank_return", "expire", "open_dispute", "win_dispute", "lose_dispute"
]
Outage = Literal["error", "hang", "rate_limit"]
CallbackFault = Literal["on_time", "late", "doubled", "missing"]
CallFault = Literal[
    "ok",
    "slow",
    "reply_lost",
    "reset",
    "never_received",
    "lands_late",
    "error",
    "error_after",
    "garbage",
    "html",
    "rate_limited",
]
InquiryFault = Literal[CallFault, "not_found", "processing", "success", "failed", "reversed", "other_id"]
ReversalFault = Literal[CallFault, "refused"]

Seconds = Annotated[float, Meta(ge=0, le=1e9)]
Instant = Annotated[float, Meta(ge=0, le=1e11)]
Amount = Annotated[int, Meta(gt=0, le=2**63 - 1)]
Name = Annotated[str, Meta(min_length=1, max_length=1024)]

OPERATIONS = ("capture", "void", "refund")
MINOR_DIGITS: dict[str, int] = {
    currency.code: currency.exponent for currency in iso4217.Currency if currency.exponent is not None
}


class SandboxError(ValueError):
    """The sandbox was told something that it cannot do."""


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What kind of provider this is."""

    seed: int = 0
    api_key: Name | None = None
    key_lifetime_seconds: Seconds = 86_400  # 0: keys are not honoured.
    inquiry: bool = True
    lookup_blind: bool = False
    lookup_horizon_seconds: Seconds | None = None
    hold_lifetime_seconds: Seconds | None = None
    reversal_deadline_seconds: Seconds | None = None
    latency_seconds: Seconds = 0
    hang_seconds: Seconds = 120
    outage: Outage | None = None
    retry_after_seconds: Annotated[int, Meta(ge=0)] = 1
    callback_url: Annotated[str, Meta(pattern=r"^https?://\S+$")] | None = None
    callback_secret: Name | None = None
    callback_retry_seconds: tuple[Seconds, ...] = (1, 5, 30, 120, 600)

    def __post_init__(self) -> None:
        if self.callback_url and not self.callback_secret:
            raise SandboxError("callback_url needs a callback_secret to sign with")
        if self.callback_secret:
            try:
                Webhook(self.callback_secret)
            except Exception:  # The library raises several unrelated types.
                raise SandboxError("callback_secret must be whsec_ followed by base64") from None

    def __repr__(self) -> str:
        return f"Settings(seed={self.seed}, ...)"  # Without the secrets.


class Account(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The settings that an account does not share with the rest of the provider."""

    api_key: Name
    callback_url: str | None = None
    callback_secret: Name | None = None

    def __repr__(self) -> str:
        return "Account(...)"  # Without the secrets.


Rate = Annotated[float, Meta(ge=0, le=1)]


class Faults(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How often things go wrong for transactions that have no script, and for how long."""

    # Drawn once for each transaction.
    decline: Rate = 0
    processing: Rate = 0
    lagging_lookup: Rate = 0
    wrong_amount: Rate = 0
    partial_approval: Rate = 0
    approved_twice: Rate = 0
    refused_first: Rate = 0
    callback_late: Rate = 0
    callback_doubled: Rate = 0
    callback_missing: Rate = 0
    # Drawn for each call.
    reply_lost: Rate = 0
    slow: Rate = 0
    never_received: Rate = 0
    lands_late: Rate = 0
    error: Rate = 0
    error_after: Rate = 0
    garbage: Rate = 0
    inquiry_lost: Rate = 0
    inquiry_error: Rate = 0
    inquiry_garbage: Rate = 0
    inquiry_html: Rate = 0
    reversal_lost: Rate = 0
    reversal_never_received: Rate = 0
    reversal_refused: Rate = 0

    decline_codes: Annotated[tuple[Name, ...], Meta(min_length=1)] = ("05", "51", "54", "91")
    slow_seconds: Seconds = 60
    late_seconds: Seconds = 60
    processing_seconds: Seconds = 60
    lookup_lag_seconds: Seconds = 60
    callback_late_seconds: Seconds = 60

    def __post_init__(self) -> None:
        for group in RATE_GROUPS.values():
            if round(sum(getattr(self, rate) for rate in group), 9) > 1:
                raise SandboxError(
                    f"these rates exclude each other, so cannot total over 1: {', '.join(group)}"
                )


# The rates that share one draw, each with the fault that it stands for.
RATE_GROUPS: dict[str, dict[str, str]] = {
    "send": {
        name: name
        for name in ("reply_lost", "slow", "never_received", "lands_late", "error", "error_after", "garbage")
    },
    "inquiry": {
        "inquiry_lost": "reply_lost",
        "inquiry_error": "error",
        "inquiry_garbage": "garbage",
        "inquiry_html": "html",
    },
    "reversal": {
        "reversal_lost": "reply_lost",
        "reversal_never_received": "never_received",
        "reversal_refused": "refused",
    },
    "callback": {"callback_late": "late", "callback_doubled": "doubled", "callback_missing": "missing"},
}


class Script(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Exactly what happens to one transaction. Each call takes the next fault from its list."""

    sends: tuple[CallFault, ...] = ()
    inquiries: tuple[InquiryFault, ...] = ()
    reversals: tuple[ReversalFault, ...] = ()
    repeat_last: bool = False  # Otherwise, calls past the end of a list go well.
    decline: Name | None = None
    advice_code: Name | None = None
    wrong_amount_minor: Amount | None = None
    wrong_currency: str | None = None
    # The provider runs the request once more by itself, before the run that it replies about.
    approved_twice: bool = False
    refused_first: Name | None = None
    processing_seconds: Seconds = 0
    lookup_lag_seconds: Seconds = 0
    slow_seconds: Seconds = 60
    late_seconds: Seconds = 60
    callback: CallbackFault = "on_time"
    callback_late_seconds: Seconds = 60

    def __post_init__(self) -> None:
        if self.wrong_currency is not None:
            _check_currency("wrong_currency", self.wrong_currency)


class Order(Struct, frozen=True):
    """What a send asks for."""

    transaction_id: Name
    amount_minor: Amount
    currency: str
    kind: Kind = "charge"
    original_transaction_id: Name | None = None
    captured: bool = True

    def __post_init__(self) -> None:
        _check_currency("currency", self.currency)

    @property
    def is_hold(self) -> bool:
        return self.kind == "charge" and not self.captured


class Send(Order, frozen=True):
    request: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind in ("capture", "void") and not self.original_transaction_id:
            raise SandboxError(f"a {self.kind} needs the original_transaction_id of its charge")

    @property
    def is_hold(self) -> bool:
        # A resend carries the gateway's own fields only inside `request`.
        return super().is_hold or (self.kind == "charge" and (self.request or {}).get("captured") is False)


class Seed(Order, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A request that has arrived without a call. What it leaves out is left to the script or the faults."""

    idempotency_key: Name | None = None  # Default: the transaction id.
    status: Status | None = None  # PROCESSING lasts until the transaction is finished by hand.
    code: Name | None = None
    at: Instant | None = None  # Default: now. A later time makes it land late.
    script: Script | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.code and self.status != "FAILED":
            raise SandboxError("code is a decline code, so it needs status FAILED")


class Target(Struct, frozen=True, forbid_unknown_fields=True):
    """What an incident befalls. Default: all that stands in the execution that an inquiry would show."""

    amount_minor: Amount | None = None
    provider_reference: Name | None = None


class Reversal(Struct, frozen=True):
    provider_reference: Name | None = None


class Listing(Struct, frozen=True, rename={"start": "from", "end": "to"}):
    start: Annotated[datetime, Meta(tz=True)]
    end: Annotated[datetime, Meta(tz=True)]
    limit: Annotated[int, Meta(gt=0)] = 100
    cursor: Annotated[int, Meta(ge=0)] | None = None


def _check_currency(field: str, code: str) -> None:
    if code not in MINOR_DIGITS:
        raise SandboxError(f"{field} must be an upper-case ISO 4217 code, such as EUR")


T = TypeVar("T")
S = TypeVar("S", bound=Struct)


def parse(kind: type[T], value: object, *, strict: bool = True) -> T:
    """Checks plain data, or JSON given as bytes, against `kind`. A Struct's constructor checks no types."""
    with _explained():
        if isinstance(value, bytes):
            return msgspec.json.decode(value, type=kind)
        return msgspec.convert(value, kind, strict=strict)


def changed(current: S, changes: Mapping[str, object]) -> S:
    return parse(type(current), {**msgspec.structs.asdict(current), **changes})


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise SandboxError(str(error)) from None
