"""Streams the bookings of an ISO 20022 statement (camt.053) or notification (camt.054), of any version."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from payments_worker.files.model import FileError
from payments_worker.files.statements import Booking

_MESSAGES = ("BkToCstmrStmt", "BkToCstmrDbtCdtNtfctn")
# The sub-families of ISO's bank transaction codes that undo a transfer or a direct debit.
_RETURNS = ("RRTN", "RPCR", "UPDD", "RCDD", "PRDD", "ARET")
_AMOUNTS = ("AmtDtls/InstdAmt/Amt", "AmtDtls/TxAmt/Amt", "Amt")


class _Facts(NamedTuple):
    """An entry and each of its payments can state these. What a payment leaves out is its entry's."""

    reference: str
    # The amount and its currency, from each of `_AMOUNTS`.
    amounts: list[tuple[str, str] | None]
    direction: str
    is_return: bool
    code: str


def bookings(path: Path) -> Iterator[Booking]:
    is_statement, entries = False, 0
    payments: list[_Facts] = []
    try:
        with path.open("rb") as file:
            for _, element in iterparse(file, forbid_dtd=True):
                name = element.tag = element.tag.rpartition("}")[2]
                if name == "TxDtls":
                    payments.append(_facts(element))
                    element.clear()
                elif name == "Ntry":
                    entries += 1
                    yield from _of_entry(element, payments, entries)
                    payments = []
                    element.clear()
                is_statement = is_statement or name in _MESSAGES
    except (ParseError, DefusedXmlException, LookupError, ValueError) as error:
        raise FileError(f"the XML cannot be read ({error}); download the statement again") from None
    if not is_statement:
        raise FileError("the XML is neither camt.053 nor camt.054; ask the bank for one of those")


def _of_entry(entry: Element, payments: list[_Facts], number: int) -> Iterator[Booking]:
    status = _text(entry, "Sts/Cd") or _text(entry, "Sts")
    if status in ("PDNG", "INFO", "FUTR"):
        return
    if status != "BOOK":
        raise FileError(f"entry {number} has the status {status[:40]!r}, which does not say if it is booked")
    whole, day = _facts(entry), _day(entry, number)
    is_single = len(payments) <= 1 and all(
        each.text in ("1", None) for each in entry.iterfind("*/Btch/NbOfTxs")
    )
    for payment in payments or [whole]:
        if not payment.reference:
            yield Booking("", "0", "", False, False, day, "")
            continue
        amounts = payment.amounts
        if is_single:
            amounts = [own or shared for own, shared in zip(amounts, whole.amounts, strict=True)]
        amount = next(filter(None, amounts), None)
        direction = payment.direction or whole.direction
        if amount is None or direction not in ("CRDT", "DBIT"):
            raise FileError(f"entry {number} has a payment without an amount or direction of its own")
        is_return = payment.is_return or whole.is_return
        yield Booking(
            payment.reference, *amount, direction == "CRDT", is_return, day, payment.code or whole.code
        )


def _facts(element: Element) -> _Facts:
    reference = _text(element, "Refs/EndToEndId")
    found = (element.find(path) for path in _AMOUNTS)
    sub_family = _text(element, "BkTxCd/Domn/Fmly/SubFmlyCd")
    has_reason = any("".join(each.itertext()).strip() for each in element.iterfind("RtrInf"))
    return _Facts(
        "" if reference == "NOTPROVIDED" else reference,
        list(map(_amount, found)),
        _text(element, "CdtDbtInd"),
        has_reason or sub_family in _RETURNS or _text(element, "RvslInd") in ("true", "1"),
        sub_family or _text(element, "BkTxCd/Prtry/Cd"),
    )


def _amount(element: Element | None) -> tuple[str, str] | None:
    """Some banks write 0 for an amount that they do not know."""
    if element is None or not (text := (element.text or "").strip()).strip("0."):
        return None
    return text, element.get("Ccy", "")


def _day(entry: Element, number: int) -> date | None:
    text = _text(entry, "BookgDt/*") or _text(entry, "ValDt/*")
    try:
        return date.fromisoformat(text[:10]) if text else None
    except ValueError:
        raise FileError(f"entry {number} has the date {text[:40]!r}, which is none") from None


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()
