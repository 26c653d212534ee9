"""A steady stream of charges, most of which time out."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from payments_worker import Unavailable
from payments_worker.demo.gateway import Order

_RESENDABLE = {"request": {"card_token": "tok_1"}}
_COMPENSABLE = {"alternate_requests": {"van_b": {"card_token": "tok_1"}}}

# The provider's script, and the report's extra fields. Slow resends give a fault money in flight to hit.
TROUBLES = [
    ({"sends": ["ok"]}, {}),
    ({"sends": ["reply_lost"], "callback": "missing"}, _RESENDABLE | _COMPENSABLE),
    ({"sends": ["reset"], "inquiries": ["error", "garbage"], "callback": "missing"}, {}),
    ({"sends": ["error_after"], "processing_seconds": 3, "callback": "doubled"}, _COMPENSABLE),
    ({"sends": ["reply_lost"], "processing_seconds": 20, "callback": "missing"}, {}),
    ({"sends": ["reply_lost"], "decline": "54"}, _COMPENSABLE),
    ({"sends": ["reply_lost"], "decline": "91"}, _COMPENSABLE),
    ({"sends": ["never_received", "slow"], "slow_seconds": 1, "callback": "missing"}, _RESENDABLE),
    ({"sends": ["error", "reset"], "callback": "missing"}, _RESENDABLE | _COMPENSABLE),
    ({"sends": ["lands_late"], "late_seconds": 4}, _RESENDABLE),
    ({"sends": ["lands_late"], "late_seconds": 10, "reversals": ["slow"], "slow_seconds": 1}, _COMPENSABLE),
    (
        {"sends": ["lands_late"], "late_seconds": 10, "reversals": ["reset"], "callback": "missing"},
        _COMPENSABLE,
    ),
]


@contextmanager
def load(gateway, provider, per_second, seed):
    """Only a report that was never acknowledged is made again, so a lost one stays lost."""
    chance, stopping = random.Random(seed), threading.Event()

    def send_orders():
        charges = []
        while not stopping.wait(1 / per_second):
            script, extras = chance.choice(TROUBLES)
            order = Order(f"order-{len(charges)}", "van_a", chance.randrange(100, 10_000), extras)
            provider.script(order.transaction_id, **script)
            charges.append(threads.submit(gateway.charge, order))
        for charge in charges:
            charge.result()

    def repeat_reports():
        while not stopping.wait(0.5):
            with suppress(Unavailable):
                gateway.report_again()

    with ThreadPoolExecutor(8 * per_second) as threads:
        loops = [threads.submit(send_orders), threads.submit(repeat_reports)]
        try:
            yield
        finally:
            stopping.set()
            for loop in loops:
                loop.result()
    gateway.report_again()
