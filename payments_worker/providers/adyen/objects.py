"""What Adyen's replies and webhooks have in common."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from msgspec import Struct

from ...domain.evidence import Answer, Status
from ...domain.model import DeclineClass
from ..declines import decline_table, declined
from ..payloads import Units

UNITS = Units(CLP=2, ISK=2, CVE=0, IDR=0)

DECLINES = decline_table(
    hard="5 8 10 14 20 22 23 25 26 31 46 50",
    customer_action="3 6 11 15 16 17 18 19 24 32 33 34 35 36 37 38 39 40 41 42 43 44 45 Cancelled",
)

# Auto Rescue retries for at most 48 days.
_RESCUE_WITHIN = timedelta(days=49)

# A reply gives a refusal's number, but a webhook only its name.
REFUSAL_CODES = {
    "refused": "2",
    "referral": "3",
    "acquirer error": "4",
    "blocked card": "5",
    "expired card": "6",
    "invalid amount": "7",
    "invalid card number": "8",
    "issuer unavailable": "9",
    "not supported": "10",
    "3d not authenticated": "11",
    "not enough balance": "12",
    "acquirer fraud": "14",
    "cancelled": "15",
    "shopper cancelled": "16",
    "invalid pin": "17",
    "pin tries exceeded": "18",
    "pin validation not possible": "19",
    "fraud": "20",
    "not submitted": "21",
    "fraud-cancelled": "22",
    "transaction not permitted": "23",
    "cvc declined": "24",
    "restricted card": "25",
    "revocation of auth": "26",
    "declined non generic": "27",
    "withdrawal amount exceeded": "28",
    "withdrawal count exceeded": "29",
    "issuer suspected fraud": "31",
    "avs declined": "32",
    "card requires online pin": "33",
    "no checking account available on card": "34",
    "no savings account available on card": "35",
    "mobile pin required": "36",
    "contactless fallback": "37",
    "authentication required": "38",
    "rreq not received from ds": "39",
    "current aid is in penalty box": "40",
    "cvm required restart payment": "41",
    "3ds authentication error": "42",
    "online pin required": "43",
    "try another interface": "44",
    "chip downgrade mode": "45",
    "transaction blocked by adyen to prevent excessive retry fees": "46",
    "token revoked": "50",
}


class Amount(Struct):
    value: int
    currency: str

    @property
    def minor(self) -> int:
        return UNITS.to_minor(self.value, self.currency)


def refused(
    code: str | None,
    additional_data: Mapping[str, Any],
    psp_reference: str | None,
    overrides: Mapping[str, DeclineClass],
) -> Answer:
    if additional_data.get("retry.rescueScheduled") in ("true", True):
        # Each retry has a pspReference of its own, so this one names nothing that could succeed.
        reason, within = "refused, but Adyen will try again", _RESCUE_WITHIN.total_seconds()
        return Answer(Status.PROCESSING, code=code, reason=reason, expected_within_seconds=within)
    # Written as "03 : Do not try again".
    advice_code = str(additional_data.get("merchantAdviceCode", ""))[:2]
    return declined(
        code, overrides, table=DECLINES, advice_code=advice_code, provider_reference=psp_reference
    )
