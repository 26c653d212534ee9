"""Turns a definite decline's code into its class."""

from collections.abc import Mapping

from ..domain.evidence import Answer, Status
from ..domain.model import DeclineClass

# A class of None: the code does not say whether money moved.
DeclineTable = Mapping[str, DeclineClass | None]

_HOUR = 3600
_DAY = 24 * _HOUR


def decline_table(
    *, hard: str = "", customer_action: str = "", unknown: str = ""
) -> dict[str, DeclineClass | None]:
    """Build a table from codes separated by spaces. Codes left out are soft."""
    return {
        **dict.fromkeys(hard.split(), DeclineClass.HARD),
        **dict.fromkeys(customer_action.split(), DeclineClass.CUSTOMER_ACTION),
        **dict.fromkeys(unknown.split()),
    }


ISO_8583 = decline_table(
    hard="04 07 12 14 15 41 43 46 57 R0 R1 R3",
    customer_action="01 54 55 70 75 78 82 N7 1A 6P 9G",
    # In progress; the reply came too late; a duplicate, whose original may have succeeded.
    unknown="09 68 94",
)

# Mastercard's merchant advice codes: the class, and the seconds to wait before another attempt.
MASTERCARD_ADVICE: Mapping[str, tuple[DeclineClass, int | None]] = {
    "01": (DeclineClass.CUSTOMER_ACTION, None),
    "02": (DeclineClass.SOFT, None),
    "03": (DeclineClass.HARD, None),
    "21": (DeclineClass.HARD, None),
    "22": (DeclineClass.HARD, None),
    "24": (DeclineClass.SOFT, _HOUR),
    "25": (DeclineClass.SOFT, _DAY),
    "26": (DeclineClass.SOFT, 2 * _DAY),
    "27": (DeclineClass.SOFT, 4 * _DAY),
    "28": (DeclineClass.SOFT, 6 * _DAY),
    "29": (DeclineClass.SOFT, 8 * _DAY),
    "30": (DeclineClass.SOFT, 10 * _DAY),
    "42": (DeclineClass.HARD, None),
}


def declined(
    code: str | None,
    overrides: Mapping[str, DeclineClass],
    *,
    table: DeclineTable = ISO_8583,
    advice_code: str | None = None,
    provider_reference: str | None = None,
) -> Answer:
    """The answer for a decline. `overrides` is the provider's `decline_codes` setting."""
    key = code or ""
    decline_class = overrides.get(key) or table.get(key, DeclineClass.SOFT)
    if decline_class is None:
        return Answer(Status.NO_ANSWER, code=code, reason="the code does not say whether money moved")
    decline_class, wait_seconds = MASTERCARD_ADVICE.get(advice_code or "", (decline_class, None))
    return Answer(
        Status.FAILED,
        code=code,
        decline_class=decline_class,
        retry_after_seconds=wait_seconds,
        provider_reference=provider_reference,
    )
