"""Reads the bookings of SWIFT MT940 statements, one statement at a time."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from typing import Any

from mt940 import Options, tags
from mt940.models import Transactions

from payments_worker.files.model import FileError
from payments_worker.files.statements import Booking

STATEMENT_LENGTH_MAX = 64 * 1024 * 1024

# It would log the lines that it cannot read, with their names and account numbers.
logging.getLogger("mt940").setLevel(logging.CRITICAL)

# Field 86 has no standard. German banks number its parts and write EREF+; most others write /EREF/.
_GERMAN = re.compile(r"\d{3}\?\d\d")
_GERMAN_KEYS = r"(?:EREF|KREF|MREF|CRED|DEBT|COAM|OAMT|SVWZ|ABWA|ABWE|IBAN|PURP|BIC ?)\+|MTLG:"
_SLASHED_KEYS = (
    "/(?:EREF|PREF|IREF|MREF|MARF|CSID|CNTP|REMI|PURP|ULTC|ULTD|ULTB|ORDP|BENM|NAME|ADDR|ISDT|RTRN|SVCL|IBAN"
    "|BIC|TRTP|TRCD|OCMT|CHGS|EXCH)/"
)
# German codes for a returned direct debit, and for a returned transfer.
_GERMAN_RETURNS = ("108", "109", "159", "160", "181", "184")
_NO_REFERENCE = ("NONREF", "NOTPROVIDED", "EREF", "EREF+", "KREF", "KREF+", "PREF", "MARF")


class Statement(tags.Statement):
    """Banks write more than the standard's 16 characters, and a reference cut short is another reference."""

    pattern = tags.Statement.pattern.replace("{0,16}", "{0,65}")


def is_mt940(first_lines: Iterable[str]) -> bool:
    return {":20:", ":25:"} <= {line.rpartition("{4:")[2][:4] for line in first_lines}


def bookings(lines: Iterable[str]) -> Iterator[Booking]:
    statement: list[str] = []
    start = length = 0
    for number, text in enumerate(lines, 1):
        line = text.rpartition("{4:")[2].rstrip("\r\n")
        if line.startswith(":20:"):
            yield from _of_statement(statement, start)
            statement, start, length = [], number, 0
        if (length := length + len(line)) > STATEMENT_LENGTH_MAX:
            raise FileError(
                f"the statement is longer than the limit of {STATEMENT_LENGTH_MAX >> 20} MiB", start
            )
        if start:
            statement.append(line)
    yield from _of_statement(statement, start)


def _of_statement(lines: list[str], start: int) -> Iterator[Booking]:
    if not lines:
        return
    if not any(line.startswith(":62") for line in lines):
        raise FileError("the statement has no closing balance, so it is cut short or no MT940", start)
    parser = Transactions(
        {"post_transaction_details": []}, {Statement.id: Statement()}, options=Options.all()
    )
    try:
        entries = [entry.data for entry in parser.parse("\n".join(lines))]
        found = list(map(_booking, entries))
    except (RuntimeError, ValueError, ArithmeticError, LookupError):
        raise FileError("the statement has a field that cannot be read; download it again", start) from None
    # The library joins an entry that has no transaction type to the next.
    if len(found) != sum(line.startswith(":61:") for line in lines):
        raise FileError("the statement has a :61: line without its transaction type", start)
    yield from found


def _booking(entry: Mapping[str, Any]) -> Booking:
    details = "".join((entry.get("transaction_details") or "").splitlines())
    mark, code = entry["status"].upper(), entry["id"] or ""
    is_return = mark.startswith("R") or code[1:] == "RTI"
    amount, currency = f"{abs(entry['amount'].amount):f}", entry["currency"] or ""
    if _GERMAN.match(details):
        code = details[:3]
        # What follows SVWZ+ is the payer's own text.
        purpose = "".join(re.findall(r"\?2\d([^?]*)", details)).partition("SVWZ+")[0]
        fields = _fields(purpose, _GERMAN_KEYS)
        is_return = is_return or code in _GERMAN_RETURNS
        original = re.fullmatch(r"()(\d+[,.]?\d*)", fields.get("OAMT", ""))
    else:
        fields = _fields(details, _SLASHED_KEYS) | _fields(entry.get("extra_details") or "", _SLASHED_KEYS)
        is_return = is_return or "RTRN" in fields
        original = re.fullmatch(r"([A-Z]{3})(\d+,\d*)", fields.get("OCMT", ""))
    if original:
        amount, currency = original[2].replace(",", ".").rstrip("."), original[1] or currency
    reference = fields.get("EREF") or (entry["customer_reference"] or "").strip()
    day = entry.get("entry_date") or entry["date"]
    return Booking(
        "" if reference in _NO_REFERENCE else reference,
        amount,
        currency,
        mark in ("C", "RD"),
        is_return,
        date(day.year, day.month, day.day),
        code,
    )


def _fields(text: str, keys: str) -> dict[str, str]:
    """Each key's first value."""
    parts = re.split(f"({keys})", text)
    pairs = zip(parts[1::2], parts[2::2], strict=True)
    return {key.strip("/+: "): value.strip("/ ") for key, value in reversed(list(pairs))}
