"""What every adapter is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from ..domain.evidence import Answer
from ..domain.model import Kind
from ..settings.provider import ProviderSettings
from ..transport.messages import Operation
from .declines import ISO_8583, DeclineTable, declined
from .facts import TransactionFacts
from .tokens import TokenStore


class BadSignature(Exception):
    """The callback is not provably the provider's."""


class UnreadableCallback(Exception):
    """The callback is not in the provider's format. The message is ours, and is sent back."""


@dataclass(frozen=True, slots=True)
class Callback:
    # Our reference and what is said of it; empty for news that does not concern us.
    answers: list[tuple[str, Answer]]
    acknowledgement: bytes = b""
    acknowledgement_type: str = "text/plain"


class Adapter:
    """Operations may raise anything on a reply that they cannot read: the caller records no answer."""

    settings_class: ClassVar[type[ProviderSettings]] = ProviderSettings

    has_inquiry = True
    has_send = True
    has_reversal = True
    # Patterns that the ids and keys we derive for new attempts must match in full.
    legal_reference = r".{1,200}"
    legal_key = r"[\x21-\x7e]{1,200}"
    # The most requests that one operation normally makes; its deadline allows for this many.
    requests_per_operation = 1
    # The keys of a report's `lookup` without which the provider cannot be asked.
    lookup_keys: tuple[str, ...] = ()
    # The keys of `lookup` that name no one attempt, such as a customer. A renewal inherits only these.
    shared_lookup_keys: tuple[str, ...] = ()
    # The keys of `lookup` that choose an account at the provider. They are shared too.
    account_lookup_keys: tuple[str, ...] = ()
    # What the provider's calls lack to tell a new attempt of ours from the one before, if anything.
    new_attempts_lack: str | None = None
    decline_table: DeclineTable = ISO_8583
    # Set by whoever loads the adapter. Without one, an access token is not shared with other processes.
    token_store: TokenStore | None = None

    def __init__(self, settings: ProviderSettings) -> None:
        self.settings = settings

    def lookup_keys_for(self, kind: Kind) -> tuple[str, ...]:
        """Override where kinds of transaction are asked about by different keys."""
        return self.lookup_keys

    def inquire(self, transaction: TransactionFacts) -> Operation[Answer]:
        """Ask about the transaction by our reference. Must move no money."""
        raise NotImplementedError

    def send(self, transaction: TransactionFacts, request: dict[str, Any]) -> Operation[Answer]:
        """Send the stored request under the transaction's reference and idempotency key."""
        raise NotImplementedError

    def reverse(self, transaction: TransactionFacts) -> Operation[Answer]:
        """Undo a charge, safely if repeated. PROCESSING means accepted but not confirmed."""
        raise NotImplementedError

    def read_decline(self, code: str | None, advice_code: str | None) -> Answer:
        """Class a decline that the gateway got from this provider and passed on."""
        return declined(code, self.settings.decline_codes, table=self.decline_table, advice_code=advice_code)

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Callback:
        """Verify and read a callback. Header names are in lower case."""
        raise BadSignature
