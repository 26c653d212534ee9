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
    "returned",
    "remaining",
    "direction",
]
Meaning = Literal[
    "success",
    "refund",
    "refund_returned",
    "reversed",
    "taken_back",
    "taken_back_returned",
    "failed",
    "ignore",
]

Heading = str | Annotated[int, Field(ge=1, le=10_000)]


class Layout(Section):
    # Our name for a column to the file's header, or to its number. "" says that there is no such column.
    columns: dict[ColumnName, Heading] = Field(default_factory=dict)
    header: bool = True
    # Columns that say nothing of a row's outcome, whatever words they hold.
    ignore_columns: tuple[Heading, ...] = ()
    # The file's status words, over the built-in ones.
    statuses: dict[str, Meaning] = Field(default_factory=dict)
    units: Literal["major", "minor"] = "major"
    # With minor units: how many decimals they stand for, in every currency.
    decimals: Annotated[int, Field(ge=0, le=9)] | None = None
    # For a file with no currency column.
    currency: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal_separator: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None

    @property
    def headings(self) -> dict[ColumnName, str]:
        return {name: self._heading(each) for name, each in self.columns.items()}

    @property
    def ignored_headings(self) -> list[str]:
        return list(map(self._heading, self.ignore_columns))

    def _heading(self, given: Heading) -> str:
        return str(given) if self.header or not given else f"column {given}"

    @model_validator(mode="after")
    def _is_readable(self) -> Self:
        named = {name for name, header in self.columns.items() if header}
        if self.currency is not None and self.currency not in EXPONENTS:
            raise ValueError("currency must be an ISO 4217 code, such as KRW")
        if len(named & {"credit", "debit"}) == 1 or named >= {"amount", "credit"}:
            raise ValueError("columns must name either amount, or both credit and debit")
        if named >= {"direction", "credit"}:
            raise ValueError("columns.direction goes with amount, not with credit and debit")
        if self.decimals is not None and self.units != "minor":
            raise ValueError('decimals needs units = "minor"')
        given = [each for each in (*self.columns.values(), *self.ignore_columns) if each]
        if self.header and any(isinstance(each, int) for each in given):
            raise ValueError("columns are given by number only with header = false")
        if not self.header:
            if not all(str(each).isdecimal() for each in given):
                raise ValueError("with header = false, columns are given by number, from 1")
            if "transaction_id" not in named or not named & {"amount", "credit"}:
                raise ValueError("with header = false, columns must number transaction_id and the amount")
            if "currency" not in named and not self.currency:
                raise ValueError("with header = false, set currency or columns.currency")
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
