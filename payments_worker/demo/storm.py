"""Sends the orders, and follows each to its end."""

import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import msgspec

from ..launcher.programs import LaunchError
from .audit import Record
from .gateway import Order
from .stage import Stage
from .stories import LATE, MUTE, UNANSWERABLE, Story, cast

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
        self._held_back = list(self._orders[LATE])
        self._reconciled: dict[str, Any] | None = None

    def run(self, show: Callable[[Progress], None]) -> Progress:
        """Returns when every story has ended, or at the deadline."""
        gateway, deadline = self._stage.gateway, time.monotonic() + DEADLINE_SECONDS
        orders = sorted(
            (each for group in self._orders.values() for each in group), key=lambda o: o.payment_id
        )
        customers = ThreadPoolExecutor(_CUSTOMERS)
        try:
            charges = [customers.submit(gateway.charge, order) for order in orders]
            while True:
                self._stage.supervisor.check()
                sent = len([charge.result() for charge in charges if charge.done()])
                gateway.report_again()
                progress = Progress(sent, len(gateway.timed_out), self._advance())
                show(progress)
                if (progress.is_complete and sent == len(orders)) or time.monotonic() > deadline:
                    return progress
                time.sleep(0.2)
        finally:
            customers.shutdown(cancel_futures=True)

    def _advance(self) -> dict[Story, int]:
        """Plays the outside world's next moves, and counts the orders that have ended."""
        attempts = defaultdict[str, list[Record]](list)
        for record in self._stage.gateway.books().values():
            attempts[record["payment_id"]].append(record)
        states = {name: tuple(each["state"] for each in records) for name, records in attempts.items()}
        for order in [
            each for each in self._held_back if states.get(each.payment_id) == ("FAILED", "SUCCESS")
        ]:
            self._land(order)
        if (
            self._reconciled is None
            and self._orders[UNANSWERABLE][0].transaction_id in self._stage.gateway.focused()
        ):
            self._reconcile()
        return {
            story: sum(states.get(order.payment_id) == story.ending for order in orders)
            for story, orders in self._orders.items()
        }

    def _land(self, order: Order) -> None:
        """The network lets go of a request at the worst moment: just after its payment was made elsewhere."""
        self._held_back.remove(order)
        self._stage.providers[order.provider].seed(order.transaction_id, order.amount_minor, "EUR")
        self._narrate(f"{order.payment_id} is paid by compensation, and now its lost request lands too.")

    def _reconcile(self) -> None:
        path = self._stage.directory / "settlement.csv"
        path.write_text(self._stage.providers[MUTE].settlement_csv(), encoding="utf-8")
        arguments = ["reconcile", str(path), "--provider", MUTE, "--json"]
        done = subprocess.run(
            [sys.executable, "-m", "payments_worker", *arguments], capture_output=True, text=True
        )
        if done.returncode:
            raise LaunchError(f"`payments-worker reconcile` failed:\n{done.stdout}{done.stderr}")
        self._reconciled = result = msgspec.json.decode(done.stdout)
        self._narrate(
            f"{MUTE} answers no inquiry. `reconcile` closed {result['resolved']} from its settlement file."
        )
