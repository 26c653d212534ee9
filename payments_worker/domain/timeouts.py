"""How long to wait for a provider, and what its lost answers suggest."""

import math
from collections.abc import Iterable
from datetime import time, timedelta
from itertools import pairwise
from typing import NamedTuple

from msgspec import Struct

from .model import Transaction
from .monitoring.measures import Measure, Readings, percentile

# How much longer than its neighbour a link of the chain is kept.
_STEP = timedelta(seconds=1)
_P99_FACTOR = 1.5
_TURN_UPS_MIN = 20
_BATCH_COUNT_MAX = 1_000_000


class Peak(NamedTuple):
    start: time
    end: time
    factor: float

    def covers(self, moment: time) -> bool:
        if self.start < self.end:
            return self.start <= moment < self.end
        return moment >= self.start or moment < self.end


class Growth(Struct, frozen=True):
    """The extra wait for a large amount or a long batch."""

    amount_step_minor: int | None
    per_amount_step: timedelta
    per_batch_item: timedelta
    most: timedelta

    def of(self, transaction: Transaction) -> timedelta:
        steps = transaction.amount_minor // self.amount_step_minor if self.amount_step_minor else 0
        count = (transaction.metadata or {}).get("batch_count")
        items = min(max(count - 1, 0), _BATCH_COUNT_MAX) if type(count) is int else 0
        seconds = steps * self.per_amount_step.total_seconds() + items * self.per_batch_item.total_seconds()
        return timedelta(seconds=min(seconds, self.most.total_seconds()))


class Chain(NamedTuple):
    """How long each party waits for the next. Each must outwait the one after it."""

    client: timedelta | None = None
    gateway: timedelta | None = None
    van: timedelta | None = None
    bank: timedelta | None = None

    def inversions(self) -> list[str]:
        links = [(name, wait) for name, wait in zip(self._fields, self, strict=True) if wait]
        return [
            f"{outer} ({in_words(outer_wait)}) must be longer than {inner} ({in_words(inner_wait)})"
            for (outer, outer_wait), (inner, inner_wait) in pairwise(links)
            if outer_wait <= inner_wait
        ]

    def read_min(self) -> timedelta:
        inner = self.van or self.bank
        return inner + _STEP if inner else timedelta()

    def read_max(self, connect_timeout: timedelta) -> timedelta:
        """What is left of the gateway's wait once it has connected."""
        waits = [each for each in (self.gateway, self.client and self.client - _STEP) if each]
        return max(min(waits) - connect_timeout, _STEP) if waits else timedelta.max

    def bound(self, read_timeout: timedelta, connect_timeout: timedelta) -> timedelta:
        return min(max(read_timeout, self.read_min()), self.read_max(connect_timeout))


def peak_factor(peaks: Iterable[Peak], local_time: time) -> float:
    return max((peak.factor for peak in peaks if peak.covers(local_time)), default=1)


def adapt(planned: timedelta, p99_seconds: float | None, factor_max: float) -> timedelta:
    """Measurements only lengthen a wait: one cut short would make timeouts out of slow successes."""
    measured = timedelta(seconds=round((p99_seconds or 0) * _P99_FACTOR, 1))
    return max(planned, min(measured, planned * factor_max))


class LostAnswers(Struct):
    """How long after the report a missing transaction turned up. Suggestions need enough samples."""

    count: int
    p50_seconds: float | None
    p99_seconds: float | None
    suggested_resend_after_seconds: int | None = None
    suggested_not_found_after_seconds: int | None = None


def lost_answers(readings: Readings) -> LostAnswers:
    spread = readings.spread(Measure.TURN_UP)
    found = LostAnswers(spread.count, spread.p50_seconds, spread.p99_seconds)
    if spread.count >= _TURN_UPS_MIN:
        histogram = readings[Measure.TURN_UP]
        # An early resend is harmless under its key. An early "not found" is wrong, so it gets a wide berth.
        found.suggested_resend_after_seconds = math.ceil(percentile(histogram, 0.9))
        found.suggested_not_found_after_seconds = math.ceil(2 * percentile(histogram, 0.999))
    return found


def in_words(duration: timedelta) -> str:
    seconds = duration.total_seconds()
    return f"{seconds / 60:g} min" if seconds >= 120 and not seconds % 60 else f"{seconds:g} s"
