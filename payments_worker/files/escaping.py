"""Keeps a CSV cell text in a spreadsheet, and undoes that on reading."""

import re

_FORMULA = re.compile(r"\s|['=+\-@\uff1d\uff0b\uff0d\uff20]")
# A spreadsheet drops leading zeros, rounds long numbers, and makes dates of 1-2 and times of 88:1.
_FIGURES = re.compile(r"\d[\d\s.,:/-]*|\d+(\.\d+)?[eE][+-]?\d+")
_HARMLESS = re.compile(r"-?(0|[1-9]\d{0,10})(\.\d{1,4})?|\d{4}-\d\d-\d\d")
_QUOTED_FORMULA = re.compile(r'="([^"]*)"')


def escape(text: str) -> str:
    return "'" + text if _at_risk(text) else text


def unescape(cell: str) -> str:
    """Also reads ="00123", which other programs write to the same end."""
    if cell.startswith("'") and (_at_risk(cell[1:]) or _HARMLESS.fullmatch(cell, 1)):
        return cell[1:]
    return match[1] if (match := _QUOTED_FORMULA.fullmatch(cell)) else cell


def _at_risk(text: str) -> bool:
    return bool(_FORMULA.match(text) or _FIGURES.fullmatch(text)) and not _HARMLESS.fullmatch(text)
