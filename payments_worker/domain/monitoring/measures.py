"""What is measured about each provider, and reading the counts."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct


class Measure(StrEnum):
    """Each is a set of whole numbers by label. The comments name the label."""

    # Counters.
    TIMEOUTS = "timeouts"  # type
    SEGMENTS = "segments"  # segment
    RESOLVED = "resolved"  # state
    PHANTOMS = "phantoms"
    FAILURES = "failures"  # cause
    CALLS = "calls"  # source
    CALL_FAILURES = "call_failures"  # cause
    # ANSWERED or FAILED. A transaction's repeated failures count once, so that a few sick ones weigh little.
    INQUIRIES = "inquiries"
    GATEWAY_CALLS = "gateway_calls"

    # Histograms: a bucket's upper bound, or SUM.
    RECOVERY = "recovery"
    LATENESS = "lateness"
    ANSWER_TIME = "answer_time"
    TURN_UP = "turn_up"

    # Gauges.
    OPEN = "open"  # currency
    AT_STAKE = "at_stake"  # currency
    FOCUSED = "focused"
    UNANSWERED = (
        "unanswered"  # inquiries in a row with no answer, of open transactions outside the focused queue
    )
    CASES = "cases"  # reason
    OPEN_SINCE = "open_since"  # second of the report, of those that are not pending
    FOCUSED_SINCE = "focused_since"  # second of the report


AGES = (Measure.OPEN_SINCE, Measure.FOCUSED_SINCE)
GAUGES = (Measure.OPEN, Measure.AT_STAKE, Measure.FOCUSED, Measure.UNANSWERED, Measure.CASES, *AGES)
COUNTERS = tuple(each for each in Measure if each not in GAUGES)
# Alerts and the breaker need these to the second.
SIGNALS = (
    Measure.TIMEOUTS,
    Measure.PHANTOMS,
    Measure.CALL_FAILURES,
    Measure.INQUIRIES,
    Measure.GATEWAY_CALLS,
)

ANSWERED, FAILED = "answered", "failed"
CREDENTIAL = "credential"
SUM = "sum_ms"

BOUNDS_SECONDS = (
    *(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 3, 5, 7.5, 10, 15, 20, 30, 35, 45, 60, 90, 120, 180, 240),
    *(300, 420, 600, 900, 1800, 3600, 7200, 21600, 86400, 259200, 604800, math.inf),
)


class Count(NamedTuple):
    provider: str
    name: Measure
    label: str
    value: int


class Spread(Struct):
    """A histogram in brief. Percentiles are estimates within a bucket; all are None without a sample."""

    count: int = 0
    mean_seconds: float | None = None
    p50_seconds: float | None = None
    p99_seconds: float | None = None


class Readings(defaultdict[Measure, Counter[str]]):
    """One provider's measures. What was never counted reads as zero."""

    def __init__(self) -> None:
        super().__init__(Counter)

    def total(self, name: Measure) -> int:
        return self[name].total()

    def spread(self, name: Measure) -> Spread:
        histogram = self[name]
        count = histogram.total() - histogram[SUM]
        if not count:
            return Spread()
        mean = histogram[SUM] / 1000 / count
        if count == 1:
            return Spread(count, mean, mean, mean)
        return Spread(count, mean, percentile(histogram, 0.5), percentile(histogram, 0.99))


def percentile(histogram: Mapping[str, int], fraction: float) -> float:
    """Interpolated within its bucket, as Prometheus does."""
    counts = [histogram.get(str(bound), 0) for bound in BOUNDS_SECONDS]
    rank, lower = fraction * sum(counts), 0.0
    for upper, count in zip(BOUNDS_SECONDS[:-1], counts, strict=False):
        if count and rank <= count:
            return lower + (upper - lower) * rank / count
        rank, lower = rank - count, upper
    return lower
