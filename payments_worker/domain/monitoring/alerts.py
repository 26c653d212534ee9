"""What people are woken for."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from ..cases import CaseReason


class Team(StrEnum):
    OPS = "ops"
    DEV = "dev"
    EMERGENCY = "emergency"


class Rule(StrEnum):
    CONNECTION_TIMEOUTS = "connection_timeouts"
    READ_TIMEOUTS = "read_timeouts"
    SOCKET_TIMEOUTS = "socket_timeouts"
    PHANTOM_SUCCESS = "phantom_success"
    RECOVERY_FAILURE = "recovery_failure"
    COMPENSATION_FAILED = "compensation_failed"
    REVERSAL_FAILED = "reversal_failed"
    DOUBLE_PAYMENT = "double_payment"
    LOOKUP_BLIND = "lookup_blind"
    BRAKE = "brake"
    DATABASE_RESTORED = "database_restored"
    CREDENTIAL_REFUSED = "credential_refused"
    EVENT_UNDELIVERABLE = "event_undeliverable"
    EVENTS_STALLED = "events_stalled"
    PROVIDER_DEGRADED = "provider_degraded"
    BROKER_UNREACHABLE = "broker_unreachable"
    SWEEP_SILENT = "sweep_silent"
    WORKER_SILENT = "worker_silent"


# These fire for as long as such a case is open.
CASE_RULES = {
    Rule.COMPENSATION_FAILED: (CaseReason.COMPENSATION_FAILED,),
    Rule.REVERSAL_FAILED: (
        CaseReason.REVERSAL_IMPOSSIBLE,
        CaseReason.REVERSAL_REFUSED,
        CaseReason.REVERSAL_UNCONFIRMED,
    ),
    Rule.DOUBLE_PAYMENT: (CaseReason.PAID_TWICE, CaseReason.DUPLICATE, CaseReason.SEND_UNRECORDED),
    Rule.EVENT_UNDELIVERABLE: (CaseReason.EVENT_UNDELIVERABLE,),
}


class _Finding(Struct):
    rule: Rule
    provider: str | None
    team: Team
    summary: str
    count: int

    @property
    def subject(self) -> str:
        return f"{self.rule} at {self.provider}" if self.provider else self.rule


class Condition(_Finding):
    """A rule that holds now. There is one for each rule and provider, however large the storm."""

    # A number that rises with each new occurrence. Without one, a rise of the count is the news.
    mark: int | None = None


class Alert(_Finding):
    """Once it has cleared, its summary and count are those of its peak."""

    id: int
    fired_at: datetime
    cleared_at: datetime | None
    # Messages about it that an address has failed to take, and that are being retried.
    undelivered: int
