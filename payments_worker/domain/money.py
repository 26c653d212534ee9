"""Money is an integer of ISO 4217 minor units."""

from decimal import Decimal

from iso4217 import Currency

EXPONENTS: dict[str, int] = {each.code: each.exponent for each in Currency if each.exponent is not None}

# Every JSON reader holds integers up to here exactly.
AMOUNT_MINOR_MAX = 2**53 - 1


def to_minor(amount_major: Decimal, currency: str) -> int:
    minor = amount_major.scaleb(EXPONENTS[currency])
    if minor != minor.to_integral_value():
        raise ValueError(f"{amount_major} has more decimals than {currency} allows")
    return int(minor)


def to_major(amount_minor: int, currency: str) -> Decimal:
    return Decimal(amount_minor).scaleb(-EXPONENTS.get(currency, 0))


def format_money(amount_minor: int, currency: str) -> str:
    return f"{to_major(amount_minor, currency):,f} {currency}"
