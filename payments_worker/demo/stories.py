"""What goes wrong in the demo, and how often."""

import random
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

from ..sandbox import SandboxServer
from .gateway import Order

MAIN, BACKUP, MUTE = "van_a", "van_b", "van_c"

_REQUEST = {"card_token": "tok_demo"}
_COMPENSABLE = {"alternate_requests": {BACKUP: _REQUEST}}


@dataclass(frozen=True, eq=False)
class Story:
    trouble: str
    remedy: str
    count: int
    # The states in which the payment's attempts should end.
    ending: tuple[str, ...]
    # Each order takes the next of these for its first send.
    sends: tuple[str, ...] = ("reply_lost",)
    script: Mapping[str, Any] = field(default_factory=dict)
    extras: Mapping[str, Any] = field(default_factory=dict)
    provider: str = MAIN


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
)


def cast(providers: Mapping[str, SandboxServer]) -> dict[Story, list[Order]]:
    """Makes the orders, and tells each provider what to do to them."""
    chance = random.Random(1)
    # The stories that take longest get the lowest numbers, and so are sent first.
    numbers = list(range(1001, 1001 + sum(story.count for story in STORIES)))
    slow = LATE.count + UNANSWERABLE.count
    numbers = chance.sample(numbers[slow:], len(numbers) - slow) + numbers[:slow]
    orders: dict[Story, list[Order]] = {story: [] for story in STORIES}
    for story in STORIES:
        for _, send in zip(range(story.count), cycle(story.sends)):
            order = Order(
                f"order-{numbers.pop(0)}", story.provider, chance.randrange(500, 20_000), story.extras
            )
            script = {"sends": [send], "callback": "missing", **story.script}
            providers[story.provider].script(order.transaction_id, **script)
            orders[story].append(order)
    return orders
