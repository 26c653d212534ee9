"""Reads a provider's reply by its mapping. Whatever the mapping does not list is no answer."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import partial
from typing import Any

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import Kind
from ...domain.money import EXPONENTS, to_minor
from ...settings import ConfigurationError
from ...transport.messages import Reply
from ..declines import ISO_8583, declined
from ..replies import Unanswered
from .fields import Pick, compile_path, decode, scalar
from .mapping import ANY_STATUS, HttpSettings, ReplyMapping, StatusTable

_AMOUNT = re.compile(r"[0-9]{1,20}(\.[0-9]{1,8})?")
_FLAGS: dict[str | None, bool] = {"true": True, "false": False}
_KINDS: dict[str | None, Kind] = {kind.value: kind for kind in Kind}
_MOVE_MONEY = (Status.SUCCESS, Status.REVERSED, Status.RETURNED)
# Replies that say "we have nothing" seldom repeat the reference.
_MAY_OMIT_REFERENCE = (Status.NOT_FOUND, Status.NOT_REVERSIBLE)


class Reader:
    def __init__(self, name: str, own: ReplyMapping, settings: HttpSettings) -> None:
        self.mapping = mapping = settings.reply_to(own)

        def key(field: str) -> str:
            is_shared = settings.reply is not None and field not in own.model_fields_set
            return f"reply.{field}" if is_shared else f"{name}.reply.{field}"

        def path(field: str) -> Pick:
            return compile_path(key(field), getattr(mapping, field))

        for field, problem in _problems(name, mapping):
            raise ConfigurationError(f"{key(field)}: {problem}")
        self.reference, self._status, self._code = path("reference"), path("status"), path("code")
        self._amount, self._currency, self._captured = path("amount"), path("currency"), path("captured")
        self._provider_reference, self._advice_code = path("provider_reference"), path("advice_code")
        self._paid, self._returned, self._disputed = path("paid"), path("returned"), path("disputed")
        self._kind, self._separate = path("kind"), settings.separate_references
        self._statuses = _table(mapping.statuses)
        self._errors = {http_status: _table(table) for http_status, table in mapping.errors.items()}
        table = ISO_8583 if mapping.decline_table == "iso8583" else {}
        self.declined = partial(declined, overrides=settings.decline_codes, table=table)

    def read_reply(self, reply: Reply, expected_reference: str | None) -> Answer:
        document = decode(self.mapping.encoding, reply.body)
        reference = self.reference(document)
        if reference is not None and scalar(reference) != expected_reference:
            return no_answer("the reply is about another reference")
        answer = self.read(document, reply.status)
        lacks_reference = reference is None and expected_reference is not None and reply.status < 300
        if lacks_reference and answer.status not in (Status.NO_ANSWER, *_MAY_OMIT_REFERENCE):
            return no_answer("the reply does not say which transaction it is about")
        return answer

    def read(self, document: Any, http_status: int = 200) -> Answer:
        table = self._statuses if 200 <= http_status < 300 else self._errors.get(http_status, {})
        word = scalar(self._status(document))
        status = table.get(word) or table.get(ANY_STATUS)
        code = scalar(self._code(document))
        if status is None:
            what = "no status" if word is None else "a status that is not mapped"
            return Answer(Status.NO_ANSWER, code=code, reason=f"HTTP {http_status} with {what}")
        provider_reference = scalar(self._provider_reference(document))
        if status is Status.FAILED:
            advice_code = scalar(self._advice_code(document))
            answer = self.declined(code, advice_code=advice_code, provider_reference=provider_reference)
        else:
            answer = Answer(status, provider_reference=provider_reference, code=code)
        if status in _MOVE_MONEY:
            self._read_money(document, answer)
        answer.kind = _KINDS.get(scalar(self._kind(document)))
        answer.separate = self._separate and provider_reference is not None
        return answer

    def _read_money(self, document: Any, answer: Answer) -> None:
        amount, currency = self._amount(document), self._currency(document)
        answer.currency = currency.upper() if currency and type(currency) is str else None
        if answer.status is Status.SUCCESS:
            if amount is None or answer.currency is None:
                raise Unanswered("a success without an amount and a currency")
            answer.captured = _FLAGS.get(scalar(self._captured(document)))
            answer.disputed = _FLAGS.get(scalar(self._disputed(document)))
        elif amount is not None:
            # Money that goes back is written with either sign.
            amount = (scalar(amount) or "").removeprefix("-")
        answer.amount_minor = self._minor(amount, answer)
        answer.paid_minor = self._minor(self._paid(document), answer)
        answer.returned_minor = self._minor(self._returned(document), answer)

    def _minor(self, amount: object, answer: Answer) -> int | None:
        is_minor = self.mapping.amount_unit == "minor"
        if amount is None or (is_minor and type(amount) is int):
            return amount
        what = "a success" if answer.status is Status.SUCCESS else "a return"
        match = _AMOUNT.fullmatch(scalar(amount) or "")
        if match and is_minor and not match[1]:
            return int(match[0])
        if match and not is_minor and answer.currency in EXPONENTS:
            try:
                return to_minor(Decimal(match[0]), answer.currency)
            except ValueError:
                raise Unanswered(f"{what} with more decimals than its currency has") from None
        raise Unanswered(f"{what} whose amount or currency cannot be read")


def _table(statuses: StatusTable) -> dict[str | None, Status]:
    return {word: Status(status) for word, status in statuses.items()}


def _problems(name: str, mapping: ReplyMapping) -> Iterator[tuple[str, str]]:
    outcomes = set(mapping.statuses.values())
    if mapping.status is None:
        yield "status", "missing; give the JMESPath of the provider's status"
    if not outcomes:
        yield "statuses", 'missing; list the statuses that you are sure of, such as PAID = "SUCCESS"'
    if mapping.amount is not None and mapping.amount_unit is None:
        yield "amount_unit", 'missing; write "minor" if 49.90 comes as 4990, or else "major"'
    if "SUCCESS" in outcomes and name in ("inquiry", "send"):
        for field in ("amount", "currency"):
            if getattr(mapping, field) is None:
                yield field, "missing; a success counts only if its amount and currency match ours"
    if name == "reversal" and not outcomes & {"REVERSED", "PROCESSING"}:
        yield "statuses", "no status means REVERSED, so a reversal could never be confirmed"
    if ANY_STATUS in mapping.statuses:
        yield "statuses", f'"{ANY_STATUS}" would make an answer of anything; list each status'
    for http_status, table in mapping.errors.items():
        if not 400 <= http_status < 500 or http_status in (401, 429):
            yield "errors", f"HTTP {http_status} is never an answer here; only 4xx can be, but not 401 or 429"
        if table.get(ANY_STATUS, "PROCESSING") != "PROCESSING":
            yield (
                "errors",
                f'"{ANY_STATUS}" can only mean PROCESSING: any proxy can send a bare {http_status}',
            )
        if "SUCCESS" in table.values():
            yield "errors", f"HTTP {http_status} cannot mean SUCCESS"
        if name == "inquiry" and "FAILED" in table.values():
            yield (
                "errors",
                "a refused inquiry does not mean that the payment failed; move it to send.reply.errors",
            )
