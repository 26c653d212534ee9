"""Reporting a backlog: recorded at once, asked about at a steady rate, and never sent or reversed."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from ...domain.commands import Report
from ...domain.model import OPEN_STATES, Origin
from ..core import Core
from ..inbound.intake import Receipt, Verdict, report_timeouts


class PacedIntake:
    """Gives each provider's transactions turns for their first inquiry, `rate` a second."""

    def __init__(self, core: Core, rate: float, *, polled: bool = False, dry_run: bool = False) -> None:
        self._core, self._polled, self._dry_run = core, polled, dry_run
        self._step = timedelta(seconds=1 / rate)
        self._next_turns: dict[str, datetime] = {}
        self.last_turn_at: datetime | None = None

    def report(self, reports: Sequence[object]) -> list[Receipt]:
        now, turns = self._core.clock.now(), dict(self._next_turns)
        offered: dict[str, tuple[str, datetime]] = {}

        def prepare(report: Report) -> None:
            at = max(turns.get(report.provider, now), now)
            report.first_inquiry_at, report.polled = at, self._polled
            turns[report.provider] = at + self._step
            offered.setdefault(report.transaction_id, (report.provider, at))

        receipts = report_timeouts(
            self._core, reports, origin=Origin.IMPORT, dry_run=self._dry_run, prepare=prepare
        )
        for receipt in receipts:
            # A known row that is still open keeps its turn, so that a second run stays within the rate.
            if receipt.state in OPEN_STATES and (turn := offered.pop(receipt.transaction_id or "", None)):
                provider, at = turn
                self._next_turns[provider] = at + self._step
                if receipt.verdict is Verdict.ACCEPTED:
                    self.last_turn_at = max(at, self.last_turn_at or at)
        return receipts
