"""The money in a settlement table's row."""

from ...domain.money import AMOUNT_MINOR_MAX, EXPONENTS
from ...domain.settlement.rows import Effect
from ...files import FileError, Table, label
from ...files.model import header_key
from ...settings.settlement import Layout
from .words import CREDIT, DEBIT, GIVEN_BACK

_TOTALS = ("returned", "remaining")


class Figures:
    def __init__(self, table: Table, layout: Layout) -> None:
        self._table, self._layout = table, layout
        self._amounts = table.amounts("amount", "credit", "debit", *_TOTALS)
        # The columns of totals that were found by their headings alone.
        self.guessed = [name for name in _TOTALS if name in table.found and name not in layout.columns]

    def currency(self, text: str, line: int) -> str:
        currency = text if text in EXPONENTS else label(text) or self._layout.currency
        if currency is None or currency not in EXPONENTS:
            raise FileError("is not a currency; write its ISO 4217 code, such as EUR", line, text)
        return currency

    def amount(self, amount: str, credit: str, debit: str, direction: str, currency: str, line: int) -> int:
        """Negative for a debit."""
        if credit or debit:
            return self._minor(credit or "0", currency, line) - abs(self._minor(debit or "0", currency, line))
        minor = self._minor(amount, currency, line)
        if not direction and "direction" not in self._table.headings:
            return minor
        marker = header_key(direction) or direction
        if marker in DEBIT or marker == "-":
            return -abs(minor)
        if (marker in CREDIT or marker == "+" or not minor) and minor >= 0:
            return minor
        problem = (
            f"under {self._table.headings['direction']!r} does not mark {amount[:40]} as a debit or credit; "
            "write D or C, or name that column under `ignore_columns`"
        )
        raise FileError(problem, line, direction)

    def gone_back(
        self, effect: Effect, amount_minor: int, returned: str, remaining: str, currency: str, line: int
    ) -> int:
        """All that has gone back of a payment, by its one row. 0 for a row that is a movement of its own."""
        if amount_minor < 0 or not (effect is Effect.SUCCESS or effect in GIVEN_BACK):
            return 0
        totals = set()
        if returned not in ("", "-"):
            totals.add(abs(self._minor(returned, currency, line)))
        if remaining not in ("", "-"):
            if not totals and effect is Effect.SUCCESS and "remaining" in self.guessed:
                # On an invoice, what remains is what is still to be paid: a guess must not undo a success.
                totals.add(0)
            totals.add(amount_minor - self._minor(remaining, currency, line))
        total = max(totals, default=0)
        if len(totals) > 1 or not 0 <= total <= amount_minor:
            raise FileError(
                f"does not fit the row's amount and status; {self.advice()}", line, remaining or returned
            )
        return total

    def advice(self) -> str:
        headings = self._table.headings
        name = next(name for name in reversed(_TOTALS) if name in headings)
        return (
            f"if the file has one row for each payment, name {headings[name]!r} as `{name}` under `columns`, "
            "and otherwise under `ignore_columns`"
        )

    def _minor(self, text: str, currency: str, line: int) -> int:
        exponent, decimals = EXPONENTS[currency], self._layout.decimals
        minor = self._amounts.minor(text, exponent if self._layout.units == "major" else 0, line)
        if decimals is not None:
            minor, rest = divmod(minor * 10**exponent, 10**decimals)
            if rest:
                raise FileError(f"has a fraction of {currency}'s smallest unit; check `decimals`", line, text)
        if abs(minor) > AMOUNT_MINOR_MAX:
            raise FileError("is too large for an amount; check the column", line, text)
        return minor
