"""The API's checks on fields, made before the money moves. A test holds them equal to the API's own."""

import json
import re
from collections.abc import Callable, Mapping
from datetime import datetime, timezone
from functools import cache
from typing import Any

from payments_worker.client.errors import InvalidRequest
from payments_worker.client.wire import Json

# Gives what is wrong with a value, if anything is.
Check = Callable[[Any], str | None]

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_NESTING_MAX = 32
_OBJECT_BYTES_MAX = 64 * 1024
_ENTRIES_MAX = 20
_DIGITS_MAX = 1000


def check(fields: Mapping[str, Any], checks: Mapping[str, Check], *required: str) -> None:
    """Raise what the API would. The fields are as JSON gives them back."""
    problems = [f"{name}: is required" for name in required if fields.get(name) is None]
    for name, value in fields.items():
        if name not in checks:
            problems.append(f"{name}: unknown field")
        elif value is not None and (problem := checks[name](value)):
            problems.append(f"{name}: {problem}")
    if fields.get("renewal") and not is_attempt(fields):
        problems.append("renewal: only a charge or a transfer is renewed")
    if problems:
        detail = "; ".join(problems)
        raise InvalidRequest(detail, 422, {"status": 422, "detail": detail})


def only(fields: Mapping[str, Any], names: Mapping[str, Check]) -> Json:
    return {name: value for name, value in fields.items() if name in names}


def is_attempt(fields: Mapping[str, Any]) -> bool:
    """A capture, void or refund is a payment of its own, and never a duplicate."""
    return fields.get("kind", "charge") in ("charge", "transfer")


@cache
def currencies() -> frozenset[str]:
    from iso4217 import Currency

    return frozenset(each.code for each in Currency if each.exponent is not None)


def _line(value: Any, length_max: int) -> str | None:
    if not isinstance(value, str) or not value.strip() or len(value) > length_max:
        return f"must be text of 1 to {length_max} characters"
    return "must hold no control character and no lone surrogate" if _CONTROL.search(value) else None


def _text(value: Any) -> str | None:
    return _line(str(value) if type(value) is int else value, 200)


def _key(value: Any) -> str | None:
    return _line(value, 300)


def _reference(value: Any) -> str | None:
    return 'cannot be "." or ".."' if value in (".", "..") else _text(value)


def _amount(value: Any) -> str | None:
    is_good = type(value) is int and 0 <= value < 2**53
    return None if is_good else "must be an integer of minor units, such as 4990 for 49.90 EUR"


def _currency(value: Any) -> str | None:
    is_good = isinstance(value, str) and len(value) == 3 and value.upper() in currencies()
    return None if is_good else "must be an ISO 4217 code, such as EUR"


def _flag(value: Any) -> str | None:
    return None if isinstance(value, bool) else "must be true or false"


def _one_of(*choices: str) -> Check:
    return lambda value: None if value in choices else f"must be one of {', '.join(choices)}"


def read_time(value: str) -> datetime:
    return datetime.fromisoformat(value.replace("Z", "+00:00"))


def _instant(value: Any) -> str | None:
    earliest, latest = (datetime(year, 1, 1, tzinfo=timezone.utc) for year in (2000, 3000))
    try:
        return None if earliest < read_time(value) < latest else "is not a plausible time"
    except (AttributeError, TypeError, ValueError):
        return "must be a time with its zone, such as 2027-01-02T14:02:31Z"


def _object(value: Any) -> str | None:
    if not isinstance(value, dict):
        return "must be an object"
    level: list[Any] = [value]
    for _ in range(_NESTING_MAX):
        inside = [inner for each in level for inner in (each.values() if isinstance(each, dict) else each)]
        if any(type(each) is int and abs(each) >= 10**_DIGITS_MAX for each in inside):
            return f"holds a number of more than {_DIGITS_MAX} digits; send it as text"
        level = [each for each in inside if isinstance(each, dict | list)]
        if not level:
            break
    else:
        return f"is nested deeper than {_NESTING_MAX} levels"
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if _UNSTORABLE.search(text) or "\\u0000" in text.replace("\\\\", ""):
        return "must hold no NUL and no lone surrogate"
    return f"is larger than {_OBJECT_BYTES_MAX} bytes" if len(text.encode()) > _OBJECT_BYTES_MAX else None


def _entries(each: Check) -> Check:
    def check_entries(value: Any) -> str | None:
        if not isinstance(value, dict) or len(value) > _ENTRIES_MAX:
            return f"must be an object of at most {_ENTRIES_MAX} entries"
        problems = (_text(name) or each(inner) for name, inner in value.items())
        return next((f"each entry {problem}" for problem in problems if problem), None)

    return check_entries


_KIND = _one_of("charge", "transfer", "capture", "void", "refund")
_NAMES: dict[str, Check] = {"transaction_id": _reference, "payment_id": _reference, "provider": _text}
_MONEY: dict[str, Check] = {"amount_minor": _amount, "currency": _currency}
_FACTS: dict[str, Check] = {
    **_MONEY,
    **dict.fromkeys(("provider", "merchant_id", "order_id", "method_fingerprint"), _text),
    "kind": _KIND,
    "lookup": _entries(_text),
    "metadata": _object,
}

ATTEMPT: dict[str, Check] = {
    **_FACTS,
    "original_transaction_id": _reference,
    "renewal": _flag,
    # The API ignores one that is malformed.
    "traceparent": lambda _: None,
    "request": _object,
    "alternate_requests": _entries(_object),
}
PAY: dict[str, Check] = {
    **ATTEMPT,
    "payment_id": _reference,
    "expected_by": _instant,
    "segment": _one_of("pg_van", "van_bank"),
}
WATCH: dict[str, Check] = {
    **PAY,
    **_NAMES,
    "idempotency_key": _key,
    "provider_reference": _text,
}
REPORT: dict[str, Check] = {
    **WATCH,
    "timeout_type": _one_of("connection", "read", "socket"),
    "sent_at": _instant,
    "duration_ms": lambda value: None if type(value) is int and 0 <= value < 2**31 else "must be an integer",
}
# What a provider answered.
ANSWER: dict[str, Check] = {
    **_MONEY,
    **dict.fromkeys(("provider_reference", "code", "advice_code"), _text),
    "status": _one_of("SUCCESS", "FAILED", "PROCESSING", "REVERSED", "RETURNED", "NOT_FOUND"),
    "decline_class": _one_of("soft", "hard", "customer_action"),
    **dict.fromkeys(("paid_minor", "returned_minor"), _amount),
    **dict.fromkeys(("captured", "disputed"), _flag),
}
EVIDENCE: dict[str, Check] = {**ANSWER, **_NAMES, "kind": _KIND, "merchant_id": _text, "order_id": _text}
# What we need of an attempt that was answered, to ask about it and to tell whether it is a duplicate.
ANSWERED: dict[str, Check] = {**_FACTS, **_NAMES, "sent_at": _instant, "idempotency_key": _key}
