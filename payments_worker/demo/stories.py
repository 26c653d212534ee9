"""What goes wrong in the demo, and how often."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..sandbox import SandboxServer
from .gateway import Order

MAIN, BACKUP, MUTE, BLIND = PROVIDERS = "van_a", "van_b", "van_c", "van_d"

_REQUEST = {"card_token": "tok_demo"}
_COMPENSABLE = {"alternate_requests": {BACKUP: _REQUEST}}


@dataclass(frozen=True, eq=False)
class Story:
    trouble: str
    remedy: str
    count: int
    # How the order's attempts, and then its operation, should end.
    ending: tuple[str, ...]
    # Each order takes the next of these for its first send.
    sends: tuple[str, ...] = ("reply_lost",)
    script: Mapping[str, Any] = field(default_factory=dict)
    extras: Mapping[str, Any] = field(default_factory=dict)
    provider: str = MAIN
    captured: bool = True


LATE = Story(
    "Landed after compensation",
    "reverse the duplicate",
    3,
    ("REVERSED", "SUCCESS"),
    ("never_received",),
    {"callback": "on_time"},
    _COMPENSABLE,
)
UNANSWERABLE = Story("Provider cannot be asked", "read its settlement file", 1, ("SUCCESS",), provider=MUTE)
CAPTURED = Story(
    "Hold and capture both lost", "inquire; both stand", 5, ("SUCCESS", "SUCCESS"), captured=False
)
REFUNDED = Story("Partial refund lost", "inquire; the rest stands", 5, ("PARTLY_RETURNED", "SUCCESS"))
RETURNED = Story("Debit returned by the bank", "tell the gateway", 3, ("REVERSED",))
# Its success is what shows, later, that the look-up has stopped working.
CONTROL = Story(f"Charged at {BLIND}, reply lost", "inquire", 1, ("SUCCESS",), ("reset",), provider=BLIND)
UNSEEN = Story(
    "Charged, look-up blind",
    "hold; charge nobody again",
    25,
    ("SUCCESS",),
    ("reset",),
    {},
    _COMPENSABLE,
    BLIND,
)
# These take longest, so they are sent first.
_SLOW = (CONTROL, LATE, UNANSWERABLE, CAPTURED, REFUNDED, RETURNED)
STORIES = (
    Story("Answered in time", "nothing to do", 60, ("SUCCESS",), ("ok",)),
    Story(
        "Charged, reply lost",
        "inquire",
        80,
        ("SUCCESS",),
        ("reply_lost", "slow", "reply_lost", "reset", "error_after", "garbage"),
    ),
    Story(
        "Still processing",
        "inquire until it ends",
        20,
        ("SUCCESS",),
        script={"processing_seconds": 4, "callback": "doubled"},
    ),
    Story("Declined, reply lost", "inquire", 20, ("FAILED",), script={"decline": "54"}),
    Story(
        "Never arrived",
        "resend, same key",
        10,
        ("SUCCESS",),
        ("never_received",),
        extras={"request": _REQUEST},
        provider=BACKUP,
    ),
    Story(
        "Issuer unavailable",
        f"compensate via {BACKUP}",
        6,
        ("FAILED", "SUCCESS"),
        script={"decline": "91"},
        extras=_COMPENSABLE,
    ),
    LATE,
    UNANSWERABLE,
    CAPTURED,
    REFUNDED,
    RETURNED,
    CONTROL,
    UNSEEN,
)


def cast(providers: Mapping[str, SandboxServer]) -> dict[Story, list[Order]]:
    """Makes the orders, and tells each provider what to do to them."""
    chance = random.Random(1)
    others = [story for story in STORIES if story not in _SLOW for _ in range(story.count)]
    turns = [story for story in _SLOW for _ in range(story.count)] + chance.sample(others, len(others))
    orders: dict[Story, list[Order]] = {story: [] for story in STORIES}
    for number, story in enumerate(turns, start=1001):
        amount = chance.randrange(500, 20_000)
        order = Order(f"order-{number}", story.provider, amount, story.extras, captured=story.captured)
        send = story.sends[len(orders[story]) % len(story.sends)]
        script = {"sends": [send], "callback": "missing", **story.script}
        providers[story.provider].script(order.transaction_id, **script)
        orders[story].append(order)
    return orders
