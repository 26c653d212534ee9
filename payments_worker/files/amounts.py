"""Reads written amounts as integers of minor units, never through a float."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cached_property

from iso4217 import Currency

from payments_worker.files.model import FileError, Number

_CODES = {currency.code for currency in Currency}
_PLAIN = re.compile(r"(-?[0-9]{1,18})(?:([.,])([0-9]{1,2}))?")
_SCIENTIFIC = re.compile(r"-?[0-9](?:[.,][0-9]{1,20})?[eE][+-]?[0-9]{1,2}")
_WRITTEN = re.compile(r"([^0-9]*?)([.,]?[0-9](?:[0-9.,' ]*[0-9])?)([^0-9]*)")
_SYMBOL = re.compile(r"[A-Z]{0,3}[$€£¥₩₹₽₺₪₫฿₱₦₴\\]|원|円|元|kr\.?|zł|Kč|Ft|Fr\.?|Rs\.?|Rp|RM|KD|BD")
_SPELLINGS = str.maketrans("\u2212\u2013\u2010\u2011△▲\u2019", "------'")
# What stands around the digits once the currency is gone. Statements write debits as DR.
_SIGNS = {"#": 1, "+#": 1, "#+": 1, "#CR": 1, "-#": -1, "#-": -1, "(#)": -1, "#DR": -1}
# Groups of three, or the Indian 12,34,567, all with the same mark.
_WHOLE = r"[0-9]*|[1-9][0-9]{0,2}(?P<mark>[%s' ])(?:[0-9]{3}(?P=mark))*[0-9]{3}"
_INDIAN = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
_NOTATIONS = {
    ".": re.compile(rf"(?P<whole>{_WHOLE % ','}{_INDIAN})(?:\.(?P<fraction>[0-9]+))?"),
    ",": re.compile(rf"(?P<whole>{_WHOLE % '.'})(?:,(?P<fraction>[0-9]+))?"),
}
_LENGTH_MAX = 48


class Amounts:
    """`column` gives the file's other amounts, and `semicolons` says that it comes from a locale
    where a decimal comma is likely. Both matter only for a value such as 1,234."""

    def __init__(
        self,
        decimal_separator: str | None = None,
        column: Callable[[], Iterable[str]] = tuple,
        semicolons: bool = False,
    ) -> None:
        if decimal_separator not in (None, ".", ","):
            raise FileError(f'`decimal_separator` must be "." or ",", not {decimal_separator!r}')
        self._separator = decimal_separator
        self._column = column
        self._semicolons = semicolons

    def minor(self, text: str, exponent: int, line: int) -> int:
        """The signed amount, for a currency with `exponent` decimals."""
        if plain := _PLAIN.fullmatch(text):
            whole, mark, fraction = plain.groups("")
            if len(fraction) <= exponent and (self._separator in (None, mark) or not mark):
                return int(whole + fraction.ljust(exponent, "0"))
        if _SCIENTIFIC.fullmatch(text):
            text = _written_out(text, exponent, line)
        sign, digits = _split(text)
        readings = _readings(digits)
        if not readings:
            raise FileError("is not an amount; write it like 1234.56", line, text)
        separator = "." if isinstance(text, Number) else self._separator
        if separator is None:
            separator = self._choose(digits, exponent) if _differ(readings) else next(iter(readings))
        if separator is None:
            problem = 'may have decimals or thousands; set `decimal_separator` to "." or ","'
            raise FileError(problem, line, text)
        if separator not in readings:
            raise FileError(f"is not an amount when `decimal_separator` is {separator!r}", line, text)
        whole, fraction = readings[separator]
        if fraction[exponent:].strip("0"):
            problem = (
                f"has more than its currency's {exponent} decimals; "
                "correct it, or set `decimal_separator` if that mark separates thousands"
            )
            raise FileError(problem, line, text)
        return sign * int("0" + whole + fraction[:exponent].ljust(exponent, "0"))

    def _choose(self, digits: str, exponent: int) -> str | None:
        """The decimal separator for 1,234 or 1.234, or None where a reader could not be sure."""
        comma = "," in digits
        if comma and exponent == 0:
            return "."
        used = self._separators_used
        if comma and exponent >= 3:
            return "," if used == {","} else None
        if used:
            return next(iter(used)) if len(used) == 1 else None
        if self._semicolons:
            return "," if exponent == 0 else None
        return "." if comma or exponent >= 3 else None

    @cached_property
    def _separators_used(self) -> set[str]:
        """The decimal separators of the column's unmistakable amounts."""
        used: set[str] = set()
        for text in self._column():
            if isinstance(text, Number):
                continue
            if plain := _PLAIN.fullmatch(text):
                used.update(plain[2] or "")
            elif len(readings := _readings(_split(text)[1])) == 1:
                used.update(readings)
        return used


def _written_out(text: str, exponent: int, line: int) -> Number:
    """4.990E+01 as 49.90. A spreadsheet rounds what it saves this way, so text must show every digit."""
    number = Decimal(text.replace(",", "."))
    complete = isinstance(text, Number) or int(number.as_tuple().exponent) <= -exponent
    if not complete or number.adjusted() >= 15:
        raise FileError("may have been rounded by a spreadsheet; write the amount out in full", line, text)
    return Number(f"{number:f}")


def _split(text: str) -> tuple[int, str]:
    """The sign, and the digits with their marks. No digits if anything else is not understood."""
    # NFKC would turn a footnote's superscript into one more digit.
    if len(text) > _LENGTH_MAX or any(each.isnumeric() and not each.isdecimal() for each in text):
        return 1, ""
    written = _WRITTEN.fullmatch(unicodedata.normalize("NFKC", text).translate(_SPELLINGS))
    if not written:
        return 1, ""
    before, digits, after = written.groups()
    if before[-1:].isalpha() and digits[0] == ".":
        # The point of "Rs.500" belongs to the currency.
        before, digits = before + ".", digits[1:]
    around = _SYMBOL.sub("", f"{before}#{after}")
    around = re.sub(r"[A-Za-z]{3}", lambda code: "" if code[0].upper() in _CODES else code[0], around)
    sign = _SIGNS.get(around.replace(" ", "").upper())
    return (sign, digits) if sign else (1, "")


def _readings(digits: str) -> dict[str, tuple[str, str]]:
    """The whole and fractional digits under each decimal separator that makes sense of them."""
    return {
        separator: (re.sub(r"\D", "", match["whole"]), match["fraction"] or "")
        for separator, notation in _NOTATIONS.items()
        if digits and (match := notation.fullmatch(digits))
    }


def _differ(readings: dict[str, tuple[str, str]]) -> bool:
    return len(set(readings.values())) > 1
