"""The time by PostgreSQL's clock, so that a worker with a wrong clock decides like any other."""

import time
from datetime import UTC, datetime, timedelta
from typing import Protocol

from .database import Database

_READ_EVERY_SECONDS = 2


class Clock(Protocol):
    def now(self) -> datetime: ...

    def catch_up(self) -> None:
        """From here on, show no time before one that another process has already seen."""


class DatabaseClock:
    """Between readings, it runs on the monotonic clock. It may lag by one reply's travel, but never leads."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._reading: tuple[datetime, float] | None = None
        self._latest = datetime.min.replace(tzinfo=UTC)

    def catch_up(self) -> None:
        self._reading = None

    def now(self) -> datetime:
        reading = self._reading
        if reading is None or time.monotonic() - reading[1] > _READ_EVERY_SECONDS:
            reading = self._reading = (self._database.value("SELECT clock_timestamp()"), time.monotonic())
        now = reading[0] + timedelta(seconds=time.monotonic() - reading[1])
        # A slow reading must not turn time back; a real correction of the server's clock may.
        if not timedelta(0) < self._latest - now < timedelta(seconds=_READ_EVERY_SECONDS):
            self._latest = now
        return self._latest
