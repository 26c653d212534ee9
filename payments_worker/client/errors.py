"""What the client raises.

No class here derives from a `requests` exception, so a gateway's `except RequestException` cannot
mistake an unknown outcome for a failure. Arguments after the message have defaults, as pickling needs.
"""

from typing import Any


class ClientError(Exception):
    """A call to payments-worker did not succeed."""


class Unavailable(ClientError):
    """No usable answer: the API is down, slow or overloaded. The call may still have taken effect."""


class ApiError(ClientError):
    """The API refused the call. `problem` is its RFC 9457 document."""

    def __init__(self, message: str, status: int = 0, problem: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.problem = problem or {}


class NotAuthorized(ApiError):
    """The token is unknown (401) or has another role (403)."""


class NotFound(ApiError):
    """payments-worker has no such transaction or payment."""


class InvalidRequest(ApiError):
    """A field is missing, malformed or past a limit. The message names it."""


class Conflict(ApiError):
    """The call contradicts what is recorded."""

    @property
    def state(self) -> str | None:
        """The payment's state, when that is why an attempt was refused."""
        return self.problem.get("state")


class InvalidEvent(Exception):
    """The event is not signed with our secret, or its timestamp is stale. Answer 401."""


class TransactionBusy(Exception):
    """Another process holds the transaction's lock and may be sending it. This one sent nothing."""


class OutcomeUnknown(Exception):
    """The provider may or may not have moved the money. Do not retry, and do not show a failure.

    When `reported` is false, `report_error` says why, and `report` is the JSON-ready report to keep
    and send later. It includes the stored request, if there is one, so do not log it.
    `outcome` is the transaction as payments-worker had it when the hook's `wait` ended.
    """

    def __init__(
        self, message: str, report: dict[str, Any] | None = None, report_error: Exception | None = None
    ) -> None:
        super().__init__(message)
        self.report = report or {}
        self.report_error = report_error
        self.reported = report_error is None
        self.outcome: dict[str, Any] | None = None
        self.transaction_id: str = self.report.get("transaction_id", "")
        self.timeout_type: str = self.report.get("timeout_type", "")
