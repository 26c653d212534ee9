"""A row of a file or of the gateway's table, as a report's fields."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from ...domain.model import TimeoutType
from ...domain.money import EXPONENTS
from ...files import Column, FileError, label
from ...files.amounts import Amounts
from ...files.times import Times
from ..forms import BadInput, ReportForm

# A request is never read from a row, so nothing that comes this way can be sent again.
_FIELDS = [name for name in ReportForm.model_fields if name not in ("request", "alternate_requests")]
IDS = ("transaction_id", "payment_id", "original_transaction_id", "idempotency_key", "provider_reference")
_OPTIONS = {name: f"pass --{name}" for name in ("provider", "currency")}
_FLAGS = {
    "TRUE": True,
    "T": True,
    "YES": True,
    "1": True,
    "FALSE": False,
    "F": False,
    "NO": False,
    "0": False,
}

COLUMN_NAMES = ("transaction_id", *(name for name in _FIELDS if name != "transaction_id"), "amount")


def columns(defaults: Mapping[str, str]) -> list[Column]:
    required = {"transaction_id", "sent_at", "provider", "currency"} - defaults.keys()
    return [
        Column(name, required=name in required, is_id=name in IDS, otherwise=_OPTIONS.get(name, ""))
        for name in COLUMN_NAMES
    ]


@dataclass(frozen=True, slots=True)
class RowReader:
    providers: Mapping[str, object]
    amounts: Amounts
    integers: Amounts
    times: Times
    defaults: Mapping[str, str]

    def fields(self, cells: Mapping[str, str]) -> dict[str, Any]:
        """From the cells that are not empty. Raises BadInput; intake checks the rest."""
        # "read" claims nothing: the request may have arrived.
        fields: dict[str, Any] = {"timeout_type": TimeoutType.READ.value, **self.defaults, **cells}
        for name, text in fields.items():
            if read := _READERS.get(name):
                try:
                    fields[name] = read(self, text)
                except (FileError, msgspec.DecodeError, RecursionError) as error:
                    raise BadInput(f"{name}: {_cause(error)}") from None
        if "amount" in fields:
            self._convert_amount(fields)
        elif "amount_minor" not in fields:
            raise BadInput("the row has neither amount_minor nor amount (in major units)")
        return fields

    def _convert_amount(self, fields: dict[str, Any]) -> None:
        written = fields.pop("amount")
        if (exponent := EXPONENTS.get(fields.get("currency", ""))) is None:
            raise BadInput("currency: must be an ISO 4217 code, such as EUR")
        try:
            amount_minor = self.amounts.minor(written, exponent, 0)
        except FileError as error:
            raise BadInput(f"amount: {_cause(error)}") from None
        if fields.setdefault("amount_minor", amount_minor) != amount_minor:
            raise BadInput(f"amount is {amount_minor} in minor units, but amount_minor is not; keep one")

    def _integer(self, text: str) -> int:
        try:
            return self.integers.minor(text, 0, 0)
        except FileError:
            raise FileError("is not a whole number", value=text) from None

    def _provider(self, text: str) -> str:
        if text in self.providers:
            return text
        alike = [name for name in self.providers if label(name) == label(text)]
        return alike[0] if len(alike) == 1 else text


def _cause(error: Exception) -> str:
    # The readers name a line, which our caller knows better.
    return str(error).removeprefix("line 0: ") if isinstance(error, FileError) else "must be a JSON object"


def _id(_: RowReader, text: str) -> str:
    # The provider would not find it, and not-found closes a transaction as failed.
    if re.fullmatch(r"\d+\.0", text):
        raise FileError("is a number that has gained a .0; export the column as text", value=text)
    return text


def _word(_: RowReader, text: str) -> str:
    return label(text).lower()


def _json(_: RowReader, text: str) -> object:
    return msgspec.json.decode(text)


_READERS = {
    **dict.fromkeys(IDS, _id),
    "amount_minor": RowReader._integer,
    "duration_ms": RowReader._integer,
    "provider": RowReader._provider,
    "sent_at": lambda reader, text: reader.times.instant(text, 0),
    "currency": lambda _, text: label(text),
    "renewal": lambda _, text: _FLAGS.get(label(text), text),
    "timeout_type": _word,
    "kind": _word,
    "segment": _word,
    "lookup": _json,
    "metadata": _json,
}
