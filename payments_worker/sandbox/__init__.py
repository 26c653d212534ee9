"""A payment provider that misbehaves on demand, and keeps the books that say what really happened."""

from payments_worker.sandbox.callbacks import Callback
from payments_worker.sandbox.ledger import Amounts, Call, Delivery, Movement, request_digest
from payments_worker.sandbox.options import Faults, SandboxError, Script, Seed, Settings
from payments_worker.sandbox.provider import Provider
from payments_worker.sandbox.replies import Response
from payments_worker.sandbox.settlement import settlement_csv
from payments_worker.sandbox.threaded import SandboxServer

__all__ = [
    "Amounts",
    "Call",
    "Callback",
    "Delivery",
    "Faults",
    "Movement",
    "Provider",
    "Response",
    "SandboxError",
    "SandboxServer",
    "Script",
    "Seed",
    "Settings",
    "request_digest",
    "settlement_csv",
]
