"""The base of an adapter that does its own I/O: through an SDK, SOAP or a leased line."""

import re
from functools import partial
from typing import Any

from pydantic import field_validator

from ..domain.evidence import Answer
from ..settings.provider import ProviderSettings
from ..transport.messages import Deadline, Operation, blocking
from .adapter import Adapter
from .facts import TransactionFacts

__all__ = ["BlockingAdapter", "BlockingSettings", "Deadline"]


class BlockingSettings(ProviderSettings):
    base_url: str

    @field_validator("base_url")
    @classmethod
    def _is_an_address(cls, address: str) -> str:
        if not re.fullmatch(r"https?://[^\s/?#]+\S*|tcp://[^\s/?#]+:[0-9]{1,5}", address):
            raise ValueError("write tcp://HOST:PORT, or an address that starts with https:// or http://")
        return address


class BlockingAdapter(Adapter):
    """Each call runs on a thread of its own, and keeps the promises of the Adapter method that it serves."""

    settings_class = BlockingSettings

    def inquire_blocking(self, transaction: TransactionFacts, deadline: Deadline) -> Answer:
        raise NotImplementedError

    def send_blocking(
        self, transaction: TransactionFacts, request: dict[str, Any], deadline: Deadline
    ) -> Answer:
        raise NotImplementedError

    def reverse_blocking(self, transaction: TransactionFacts, deadline: Deadline) -> Answer:
        raise NotImplementedError

    def inquire(self, transaction: TransactionFacts) -> Operation[Answer]:
        return blocking(partial(self.inquire_blocking, transaction))

    def send(self, transaction: TransactionFacts, request: dict[str, Any]) -> Operation[Answer]:
        return blocking(partial(self.send_blocking, transaction, request))

    def reverse(self, transaction: TransactionFacts) -> Operation[Answer]:
        return blocking(partial(self.reverse_blocking, transaction))
