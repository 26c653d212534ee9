"""How a provider's settlement reports are read, and when a success is overdue in them."""

from datetime import time, timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ..domain.model import Kind
from ..domain.money import EXPONENTS
from .values import Duration, Listed, Section

ColumnName = Literal[
    "transaction_id",
    "amount",
    "credit",
    "debit",
    "currency",
    "status",
    "type",
    "date",
    "timezone",
    "row_id",
    "refund_id",
    "provider",
]
Meaning = Literal["success", "refund", "refund_returned", "reversed", "failed", "ignore"]


class Layout(Section):
    # Our name for a column to the file's header. An empty header says that there is no such column.
    columns: dict[ColumnName, str] = Field(default_factory=dict)
    # The file's status words, over the built-in ones.
    statuses: dict[str, Meaning] = Field(default_factory=dict)
    units: Literal["major", "minor"] = "major"
    # For a file with no currency column.
    currency: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal_separator: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
        named = {name for name, header in self.columns.items() if header}
        if self.currency is not None and self.currency not in EXPONENTS:
            raise ValueError("currency must be an ISO 4217 code, such as KRW")
        if len(named & {"credit", "debit"}) == 1 or named >= {"amount", "credit"}:
            raise ValueError("columns must name either amount, or both credit and debit")
        return self


class Settlement(Layout):
    lag: Duration = timedelta(days=3)
    cut_off: time = time()
    dated_by: Literal["transaction", "settlement"] | None = None
    # The kinds of transaction that the reports list, and that can therefore be missing.
    lists: Annotated[tuple[Kind, ...], Listed] = (Kind.CHARGE, Kind.TRANSFER, Kind.REFUND)
    pull: bool = True
    pull_after: Duration = timedelta(hours=12)
    ledger: Layout = Layout()

    @model_validator(mode="after")
    def _is_in_range(self) -> Self:
        if self.cut_off.tzinfo:
            raise ValueError(
                'write cut_off without a zone, such as "23:30"; it is in the provider\'s timezone'
            )
        if self.lag > timedelta(days=90):
            raise ValueError("lag is at most 90d")
        return self
