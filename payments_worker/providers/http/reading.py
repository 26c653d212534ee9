"""Reads a provider's reply by its mapping. Whatever the mapping does not list is no answer."""

from functools import partial
from typing import Any, NamedTuple

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import Kind
from ...domain.money import EXPONENTS, to_minor
from ...transport.messages import Reply
from ..declines import ISO_8583, declined
from ..payloads import Units
from ..replies import Unanswered
from .fields import Pick, as_decimal, compile_path, decode, scalar
from .mapping import ANY_STATUS, HttpSettings, ReplyMapping
from .reference import REFERENCE_REPLY
from .templates import Given, Templates

STATUSES = {status.value: status for status in Status if status not in (Status.NO_ANSWER, Status.HINT)}
ROWS_MAX = 100

_FLAGS: dict[str | None, bool] = {"true": True, "false": False}
_KINDS: dict[str | None, Kind] = {kind.value: kind for kind in Kind}
_MOVE_MONEY = (Status.SUCCESS, Status.REVERSED, Status.RETURNED)
# Replies that say "we have nothing" seldom repeat the reference.
_MAY_OMIT_REFERENCE = (Status.NO_ANSWER, Status.NOT_FOUND, Status.NOT_REVERSIBLE)


class Onward(NamedTuple):
    """The reply leads to another step."""

    step: str
    found: Any


Reading = Answer | Onward


class ReplyKeys:
    """A step's own reply keys over the shared ones, and where each was written."""

    def __init__(self, name: str, own: ReplyMapping, shared: ReplyMapping | None, section: str) -> None:
        # With a status of its own, it inherits nothing from the reference protocol.
        stands_alone = shared is None and "status" in own.model_fields_set
        self.mapping = own if stands_alone else own.over(shared or REFERENCE_REPLY)
        self._name, self._section = name, section
        self._own = None if shared is None else own.model_fields_set

    def key(self, field: str) -> str:
        is_own = self._own is None or field.partition(".")[0] in self._own
        return f"{self._name}.reply.{field}" if is_own else f"{self._section}reply.{field}"


class Reader:
    def __init__(self, keys: ReplyKeys, settings: HttpSettings, templates: Templates | None) -> None:
        self.mapping = mapping = keys.mapping

        def path(field: str) -> Pick:
            return compile_path(keys.key(field), getattr(mapping, field), templates)

        self._select = path("select")
        self.selects_by_placeholder = bool(templates and templates.used)
        self._incomplete, self._found = path("incomplete"), path("found")
        self._reference, self._status, self._code = path("reference"), path("status"), path("code")
        self._amount, self._currency, self._captured = path("amount"), path("currency"), path("captured")
        self._provider_reference, self._advice_code = path("provider_reference"), path("advice_code")
        self._paid, self._returned, self._disputed = path("paid"), path("returned"), path("disputed")
        self._movement_id, self._undone = path("movement_id"), path("undone")
        self._kind, self._may_still_succeed = path("kind"), path("may_still_succeed")
        self._separate, self._units = settings.separate_references, Units(**settings.decimals)
        table = ISO_8583 if mapping.decline_table == "iso8583" else {}
        self.declined = partial(declined, overrides=settings.decline_codes, table=table)

    def read_reply(self, reply: Reply, given: Given, expected: str | None, only: str | None) -> list[Reading]:
        """What each row of ours says. `only` is the provider's reference of the one row that is meant."""
        document = decode(self.mapping.encoding, reply.body)
        is_selected = self.mapping.select and reply.status < 300
        selected = self._select(document, given) if is_selected else document
        if not (is_selected and isinstance(selected, list)):
            if is_selected and only and scalar(self._provider_reference(selected, given)) not in (only, None):
                return [no_answer("the reply is not about the payment that is meant")]
            return [self._read_one(selected, reply.status, given, expected)]
        rows = [row for row in selected if expected is None or self.reference(row, given) == expected]
        if not rows:
            return [self._absent(document, selected, given)]
        if only:
            rows = [row for row in rows if scalar(self._provider_reference(row, given)) == only]
        if not rows or len(rows) > ROWS_MAX:
            return [no_answer(f"more than {ROWS_MAX} rows are ours" if rows else "no row is the one meant")]
        return [self.read(row, given) for row in rows]

    def reference(self, row: Any, given: Given | None = None) -> str | None:
        return scalar(self._reference(row, given))

    def is_disputed(self, row: Any, given: Given | None = None) -> bool | None:
        return _FLAGS.get(scalar(self._disputed(row, given)))

    def _read_one(self, row: Any, http_status: int, given: Given, expected: str | None) -> Reading:
        reference = self._reference(row, given)
        if reference is not None and scalar(reference) != expected:
            return no_answer("the reply is about another reference")
        reading = self.read(row, given, http_status)
        lacks_reference = reference is None and expected is not None and http_status < 300
        if lacks_reference and (isinstance(reading, Onward) or reading.status not in _MAY_OMIT_REFERENCE):
            return no_answer("the reply does not say which transaction it is about")
        return reading

    def _absent(self, document: Any, rows: list[Any], given: Given) -> Reading:
        meaning = self.mapping.absent
        if not meaning:
            return no_answer("the list has no row of ours")
        if self._incomplete(document, given):
            return no_answer("the list has no row of ours, but is not whole")
        if self.mapping.reference and not all(self.reference(row, given) for row in rows):
            return no_answer("a row of the list has no reference, so it may be ours")
        return Answer(STATUSES[meaning]) if meaning in STATUSES else self._onward(meaning, document, given)

    def _onward(self, step: str, row: Any, given: Given | None) -> Onward:
        return Onward(step, self._found(row, given) if self.mapping.found else row)

    def read(self, row: Any, given: Given | None, http_status: int = 200) -> Reading:
        table = (
            self.mapping.statuses if 200 <= http_status < 300 else self.mapping.errors.get(http_status, {})
        )
        word = scalar(self._status(row, given))
        meaning = (word is not None and table.get(word)) or table.get(ANY_STATUS)
        code = scalar(self._code(row, given))
        if not meaning:
            what = "no status" if word is None else "a status that is not mapped"
            return Answer(Status.NO_ANSWER, code=code, reason=f"HTTP {http_status} with {what}")
        if (status := STATUSES.get(meaning)) is None:
            return self._onward(meaning, row, given)
        provider_reference = scalar(self._provider_reference(row, given))
        if status is Status.FAILED:
            advice_code = scalar(self._advice_code(row, given))
            answer = self.declined(code, advice_code=advice_code, provider_reference=provider_reference)
            answer.may_still_succeed = scalar(self._may_still_succeed(row, given)) == "true"
        else:
            answer = Answer(status, provider_reference=provider_reference, code=code)
        if status in _MOVE_MONEY:
            self._read_money(row, given, answer)
        answer.kind = _KINDS.get(scalar(self._kind(row, given)))
        answer.separate = self._separate and provider_reference is not None
        return answer

    def _read_money(self, row: Any, given: Given | None, answer: Answer) -> None:
        amount, currency = self._amount(row, given), self._currency(row, given)
        answer.currency = currency.upper() if currency and type(currency) is str else None
        if answer.status is Status.SUCCESS:
            answer.amount_optional = amount is None and self.mapping.amount_optional
            if (amount is None or answer.currency is None) and not answer.amount_optional:
                raise Unanswered("a success without an amount and a currency")
            answer.disputed = self.is_disputed(row, given)
        elif amount is not None:
            # Money that goes back is written with either sign.
            amount = (scalar(amount) or "").removeprefix("-")
        answer.captured = _FLAGS.get(scalar(self._captured(row, given)))
        answer.amount_minor = None if amount is None else self._minor(amount, answer)
        answer.paid_minor = self._total(self._paid(row, given), answer)
        answer.returned_minor = self._total(self._returned(row, given), answer)
        if self.mapping.movement_id:
            answer.movement_id = scalar(self._movement_id(row, given))
            answer.undone = scalar(self._undone(row, given)) == "true"

    def _total(self, amounts: object, answer: Answer) -> int | None:
        if amounts is None or amounts == []:
            return None
        return sum(
            self._minor(each, answer) for each in (amounts if isinstance(amounts, list) else [amounts])
        )

    def _minor(self, amount: object, answer: Answer) -> int:
        is_minor, currency = self.mapping.amount_unit == "minor", answer.currency
        if is_minor and type(amount) is int and not self._units.differs:
            return amount
        what = "a success" if answer.status is Status.SUCCESS else "a return"
        number = as_decimal(amount)
        if number is not None and not number.is_signed():
            if is_minor and number.as_tuple().exponent == 0 and (currency or not self._units.differs):
                return self._units.to_minor(int(number), currency or "")
            if not is_minor and currency in EXPONENTS:
                try:
                    return to_minor(number, currency)
                except ValueError:
                    raise Unanswered(f"{what} with more decimals than its currency has") from None
        raise Unanswered(f"{what} whose amount or currency cannot be read")
