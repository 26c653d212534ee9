"""Which columns a settlement file has."""

from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from ...files import Column, FileError, ReadOptions, Table
from ...files.model import header_key
from ...settings.settlement import ColumnName, Layout

# Best first. "Balance" is not among those of `remaining`: it is as often the account's.
_ALSO_HEADED = {
    "status": """status, transaction status, payment status, result, state, 상태, 거래상태, settlement status,
        outcome, 결제상태, 승인상태, 처리상태, 처리결과""",
    "type": "type, transaction type, 구분, 거래구분, txn type, record type, 거래유형, 승인구분",
    "date": "date, transaction date",
    "provider": "provider, provider name, payment provider",
    "returned": """returned, returned amount, refunded amount, amount refunded, refund amount, total refunded,
        cancelled amount, canceled amount, 누적취소금액, 취소금액, 환불금액""",
    "remaining": "remaining, remaining amount, refundable amount, 취소후잔액, 취소가능금액, 남은금액",
}

_ADYEN: dict[ColumnName, str] = {
    "transaction_id": "Merchant Reference",
    "credit": "Gross Credit (GC)",
    "debit": "Gross Debit (GC)",
    "currency": "Gross Currency",
    "status": "Type",
    "date": "Creation Date",
    "timezone": "TimeZone",
    "row_id": "Modification Reference",
    "refund_id": "Modification Merchant Reference",
}
_ADYEN_OPTIONAL = ("date", "timezone", "row_id", "refund_id")

NAMES: tuple[ColumnName, ...] = get_args(ColumnName)


def open_table(path: Path, layout: Layout, timezone: str) -> tuple[Table, bool]:
    """A table with the columns of `NAMES`, and whether it is Adyen's settlement details report."""
    options = ReadOptions(
        layout.encoding, layout.sheet, layout.decimal_separator, layout.date_order, timezone, layout.header
    )
    try:
        return Table(path, _columns(layout, layout.headings), options), False
    except FileError as error:
        if layout.columns:
            raise
        try:
            return Table(path, _columns(layout, _ADYEN, _ADYEN_OPTIONAL), options), True
        except FileError:
            raise error from None


def _columns(
    layout: Layout, headers: Mapping[ColumnName, str], optional: tuple[str, ...] = ()
) -> list[Column]:
    split = bool(headers.get("credit"))
    required = {"transaction_id", "credit" if split else "amount"} | (
        set() if layout.currency else {"currency"}
    )
    unwanted = {"amount", "direction"} if split else {"credit", "debit"}
    # A heading that the mapping gives to one column, or ignores, is not guessed to be another.
    taken = set(map(header_key, (*headers.values(), *layout.ignored_headings)))
    columns = []
    for name in NAMES:
        header = headers.get(name)
        if header:
            columns.append(Column(name, (header,), name not in optional, is_id=name == "transaction_id"))
        elif name in required:
            columns.append(Column(name, is_id=name == "transaction_id"))
        else:
            guesses = [] if header == "" or name in unwanted else _ALSO_HEADED.get(name, name).split(",")
            free = tuple(each.strip() for each in guesses if header_key(each) not in taken)
            columns.append(Column(name, free, required=False, by_name=False))
    return columns
