"""Which columns a settlement file has, and what its status words mean."""

from pathlib import Path
from typing import get_args

from ...domain.settlement.rows import Effect
from ...files import Column, FileError, ReadOptions, Table
from ...files.model import header_key
from ...settings.settlement import ColumnName, Layout

_WORDS = {
    Effect.SUCCESS: """success successful succeeded settled settled_externally settled_bulk paid captured
        capture completed complete done approved ok sale charge payment purchase
        승인 정상 성공 완료 정산완료""",
    Effect.REFUND: "refund refunded refunded_externally refunded_bulk 환불 취소 승인취소 부분취소",
    Effect.REFUND_RETURNED: "refunded_reversed",
    Effect.REVERSED: "reversed reversal void voided cancel cancelled canceled returned 망취소",
    Effect.FAILED: "failed failure declined refused rejected 실패 거절",
    # Outcomes still to come, the provider's own bookings, and disputes, which can yet be won.
    Effect.IGNORE: """pending processing timeout authorised authorized sent_for_settle sent_for_refund
        fee merchant_payout invoice_deduction deposit_correction balance_transfer payment_cost misc_costs
        chargeback second_chargeback chargeback_reversed""",
}

# Were such a column overlooked, its failures and refunds would be read as successes.
_ALSO_HEADED = {
    "status": ("status", "transaction status", "payment status", "result", "state", "상태", "거래상태"),
    "type": ("type", "transaction type", "구분", "거래구분"),
    "date": ("date", "transaction date"),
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


def status_words(layout: Layout) -> dict[str, Effect]:
    words = {header_key(word): effect for effect, listed in _WORDS.items() for word in listed.split()}
    return words | {header_key(word): Effect(meaning) for word, meaning in layout.statuses.items()}


def open_table(path: Path, layout: Layout, timezone: str) -> tuple[Table, bool]:
    """A table with the columns of `NAMES`, and whether it is Adyen's settlement details report."""
    options = ReadOptions(
        layout.encoding, layout.sheet, layout.decimal_separator, layout.date_order, timezone
    )
    try:
        return Table(path, _columns(layout, layout.columns), options), False
    except FileError as error:
        if layout.columns:
            raise
        try:
            return Table(path, _columns(layout, _ADYEN, _ADYEN_OPTIONAL), options), True
        except FileError:
            raise error from None


def _columns(layout: Layout, headers: dict[ColumnName, str], optional: tuple[str, ...] = ()) -> list[Column]:
    split = bool(headers.get("credit"))
    required = {"transaction_id", "credit" if split else "amount"} | (
        set() if layout.currency else {"currency"}
    )
    unwanted = {"amount"} if split else {"credit", "debit"}
    columns = []
    for name in NAMES:
        header = headers.get(name)
        if name not in required and (header == "" or name in unwanted):
            columns.append(Column(f"{name} (left out)", required=False))
        else:
            is_required = name in required or (bool(header) and name not in optional)
            spellings = (header,) if header else _ALSO_HEADED.get(name, ())
            columns.append(Column(name, spellings, is_required, is_id=name == "transaction_id"))
    return columns
