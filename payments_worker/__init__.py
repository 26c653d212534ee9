"""Finds out what became of timed-out payments, puts it right, and tells the gateway.

Importing this package loads the gateway's client and no server library.
"""

from payments_worker.client.api import Client
from payments_worker.client.async_api import AsyncClient
from payments_worker.client.errors import (
    ApiError,
    ClientError,
    Conflict,
    InvalidEvent,
    InvalidRequest,
    NotAuthorized,
    NotFound,
    OutcomeUnknown,
    TransactionBusy,
    Unavailable,
)
from payments_worker.client.events import verify_event
from payments_worker.client.spread import merchant_delay_seconds

__all__ = [
    "ApiError",
    "AsyncClient",
    "Client",
    "ClientError",
    "Conflict",
    "InvalidEvent",
    "InvalidRequest",
    "NotAuthorized",
    "NotFound",
    "OutcomeUnknown",
    "TransactionBusy",
    "Unavailable",
    "merchant_delay_seconds",
    "verify_event",
]
