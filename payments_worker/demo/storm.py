"""Sends the orders, and follows each to its end."""

import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace

import msgspec

from ..launcher.programs import LaunchError
from .audit import Record
from .gateway import Order
from .stage import Stage
from .stories import (
    BLIND,
    CAPTURED,
    CONTROL,
    LATE,
    MUTE,
    REFUNDED,
    RETURNED,
    UNANSWERABLE,
    UNSEEN,
    Story,
    cast,
)

DEADLINE_SECONDS = 90
_CUSTOMERS = 40


@dataclass(frozen=True)
class Progress:
    sent: int
    timed_out: int
    ended: Mapping[Story, int]

    @property
    def is_complete(self) -> bool:
        return all(count == story.count for story, count in self.ended.items())


class Storm:
    def __init__(self, stage: Stage, narrate: Callable[[str], None]) -> None:
        self._stage, self._narrate = stage, narrate
        self._orders = cast(stage.providers)
        self._customers, self._requests = ThreadPoolExecutor(_CUSTOMERS), list[Future[None]]()
        # What the outside world does to an order once the gateway has been told this much.
        self._moves: dict[Story, tuple[tuple[str, ...], Callable[[Order], None]]] = {
            LATE: (("FAILED", "SUCCESS"), self._land),
            CAPTURED: (("HELD",), self._capture),
            REFUNDED: (("SUCCESS",), self._refund),
            RETURNED: (("SUCCESS",), self._return),
            CONTROL: (("SUCCESS",), self._blind),
        }
        self._waiting = [(story, order) for story in self._moves for order in self._orders[story]]
        self._is_blind = self._has_reconciled = False

    def run(self, show: Callable[[Progress], None]) -> Progress:
        """Returns when every story has ended, or at the deadline."""
        gateway, deadline = self._stage.gateway, time.monotonic() + DEADLINE_SECONDS
        first = [each for story, orders in self._orders.items() if story is not UNSEEN for each in orders]
        try:
            self._send(sorted(first, key=lambda order: order.payment_id))
            while True:
                self._stage.supervisor.check()
                sent = len([request.result() for request in self._requests if request.done()])
                gateway.report_again()
                progress = Progress(sent, len(gateway.timed_out), self._advance())
                show(progress)
                if (progress.is_complete and sent == len(self._requests)) or time.monotonic() > deadline:
                    return progress
                time.sleep(0.2)
        finally:
            self._customers.shutdown(cancel_futures=True)

    def _send(self, orders: Iterable[Order]) -> None:
        self._requests += [self._customers.submit(self._stage.gateway.charge, order) for order in orders]

    def _advance(self) -> dict[Story, int]:
        """Plays the outside world's next moves, and counts the orders that have ended."""
        gateway, states = self._stage.gateway, defaultdict[str, tuple[str, ...]](tuple)
        for transaction_id, record in gateway.books().items():
            states[transaction_id.partition(":")[0]] += (_ending(record),)
        for story, order in self._waiting.copy():
            cue, move = self._moves[story]
            if states[order.payment_id] == cue:
                self._waiting.remove((story, order))
                move(order)
        if not self._has_reconciled and self._orders[UNANSWERABLE][0].transaction_id in gateway.focused():
            self._reconcile()
        if self._is_blind and "lookup_blind" in self._stage.alerts():
            self._mend()
        return {
            story: sum(states[order.payment_id] == story.ending for order in orders)
            for story, orders in self._orders.items()
        }

    def _land(self, order: Order) -> None:
        """The network lets go of a request at the worst moment: just after its payment was made elsewhere."""
        self._stage.providers[order.provider].seed(order.transaction_id, order.amount_minor, "EUR")
        self._narrate(f"{order.payment_id} is paid by compensation, and now its lost request lands too.")

    def _capture(self, order: Order) -> None:
        self._lose(replace(order, kind="capture"))

    def _refund(self, order: Order) -> None:
        self._lose(replace(order, kind="refund", amount_minor=order.amount_minor // 3))

    def _lose(self, operation: Order) -> None:
        provider = self._stage.providers[operation.provider]
        provider.script(operation.transaction_id, sends=["reply_lost"], callback="missing")
        self._send([operation])

    def _return(self, order: Order) -> None:
        provider = self._stage.providers[order.provider]
        provider.befall(order.transaction_id, "bank_return")
        provider.call_back(order.transaction_id)

    def _blind(self, _: Order) -> None:
        self._is_blind = True
        self._stage.providers[BLIND].configure(lookup_blind=True)
        self._send(self._orders[UNSEEN])
        self._narrate(f'{BLIND} goes on charging, but its look-up now says "not found" about everything.')

    def _mend(self) -> None:
        self._is_blind = False
        self._stage.providers[BLIND].configure(lookup_blind=False)
        self._narrate(f"{BLIND} cannot find a known success either, so `lookup_blind` fires. It is mended.")

    def _reconcile(self) -> None:
        path = self._stage.directory / "settlement.csv"
        path.write_text(self._stage.providers[MUTE].settlement_csv(), encoding="utf-8")
        arguments = ["reconcile", str(path), "--provider", MUTE, "--json"]
        done = subprocess.run(
            [sys.executable, "-m", "payments_worker", *arguments], capture_output=True, text=True
        )
        if done.returncode:
            raise LaunchError(f"`payments-worker reconcile` failed:\n{done.stdout}{done.stderr}")
        self._has_reconciled, result = True, msgspec.json.decode(done.stdout)
        self._narrate(
            f"{MUTE} answers no inquiry. `reconcile` closed {result['resolved']} from its settlement file."
        )


def _ending(record: Record) -> str:
    if record["state"] != "SUCCESS":
        return str(record["state"])
    if record.get("captured") is False:
        return "HELD"
    return "PARTLY_RETURNED" if record.get("returned_minor") else "SUCCESS"
