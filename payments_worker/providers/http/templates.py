"""Text with {placeholders}, compiled at start-up into functions of what a call is given."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from decimal import Decimal
from operator import attrgetter
from string import Formatter
from typing import Any, NamedTuple
from uuid import uuid4

from ...domain.money import EXPONENTS
from ...settings import ConfigurationError
from ..facts import TransactionFacts
from ..payloads import Units, encode_json
from ..replies import Unanswered
from .mapping import HttpSettings

Stored = dict[str, Any] | None


class Given(NamedTuple):
    transaction: TransactionFacts
    request: Stored = None
    # What the step before this one found.
    found: Any = None


class Missing(Unanswered):
    """A placeholder has no value."""


Render = Callable[[Given], Any]

# A request that holds none of these, and no lookup key, does not say which transaction it is about.
IDENTIFIERS = frozenset({"transaction_id", "idempotency_key", "payment_id", "order_id", "provider_reference"})

# Only these differ between one attempt of a payment and the next.
ATTEMPT_IDENTIFIERS = frozenset({"transaction_id", "idempotency_key"})

_LEFT_OUT = object()
_ATTRIBUTES = {name: name for name in IDENTIFIERS - {"transaction_id"}} | {
    "transaction_id": "id",
    "kind": "kind.value",
    **{name: name for name in ("currency", "merchant_id", "original_transaction_id")},
}
_OTHER_NAMES = (
    "amount_minor, amount_major, sent_at, now, uuid, api_key, secrets.NAME, lookup.NAME, request, "
    "request.NAME, found.NAME"
)


def as_text(value: object) -> str:
    """Text as it is; anything else as JSON writes it."""
    return value if isinstance(value, str) else encode_json(value).decode()


def split_template(key: str, template: str) -> Iterator[tuple[str, str | None, str]]:
    """Each piece of plain text, with the name and the format of the placeholder that follows it."""
    try:
        pieces = list(Formatter().parse(template))
    except ValueError:
        raise ConfigurationError(f"{key}: a brace is not closed; write a plain brace twice") from None
    for literal, name, form, conversion in pieces:
        if conversion:
            raise ConfigurationError(f"{key}: write a format after a colon, such as {{{name}:text}}")
        yield literal, name, form or ""


class Templates:
    """Compiles the templates of one call, and remembers the placeholders that they use."""

    def __init__(self, settings: HttpSettings) -> None:
        self._settings = settings
        self.used: set[str] = set()
        # Those without which the call cannot be made.
        self.required: set[str] = set()
        # Those of which at least one goes into the call.
        self.naming: set[str] = set()
        # Each raises Missing if its placeholder has no value.
        self.values: list[Render] = []

    def text(self, key: str, template: str, escape: Callable[[str], str] = str) -> Render:
        """Only the values are escaped; the text around them is the configuration's own."""
        pieces = [
            (literal, None if name is None else self._placeholder(key, name, form))
            for literal, name, form in split_template(key, template)
        ]

        def render(given: Given) -> str:
            text = ""
            for literal, value in pieces:
                text += literal if value is None else literal + escape(as_text(value(given)))
            return text

        return render

    def tree(self, key: str, template: object) -> Render:
        """A body. A string that is one placeholder and nothing else keeps its value's type."""
        if isinstance(template, dict):
            fields = {name: self._field(f"{key}.{name}", value) for name, value in template.items()}
            return lambda given: {
                name: value for name, render in fields.items() if (value := render(given)) is not _LEFT_OUT
            }
        if isinstance(template, list):
            items = [self.tree(key, item) for item in template]
            return lambda given: [render(given) for render in items]
        if not isinstance(template, str):
            return lambda _: template
        match list(split_template(key, template)):
            case [("", str(name), form)]:
                return self._placeholder(key, name, form)
        return self.text(key, template)

    def _field(self, key: str, template: object) -> Render:
        match list(split_template(key, template)) if isinstance(template, str) else None:
            case [("", str(name), "optional")]:
                source = self._first_of(key, name)
                return lambda given: _LEFT_OUT if (value := source(given)) is None else value
        return self.tree(key, template)

    def _placeholder(self, key: str, name: str, form: str) -> Render:
        if name in ("sent_at", "now"):
            return self._time(key, name, form)
        source = self._first_of(key, name)
        self.naming.update(name.split("|"))
        if "|" not in name:
            self.required.add(name)
        holder = "the reply before" if name.startswith("found") else "the report"

        def value(given: Given) -> Any:
            if (found := source(given)) is None:
                raise Missing(f"not sent: {holder} has no {name.replace('|', ' or ')}")
            return found

        convert = _conversion(key, name, form) if form else None
        self.values.append((lambda given: convert(as_text(value(given)))) if convert else value)
        return self.values[-1]

    def _first_of(self, key: str, names: str) -> Render:
        self.used.update(names.split("|"))
        sources = [self._source(key, name) for name in names.split("|")]
        if len(sources) == 1:
            return sources[0]
        return lambda given: next((found for each in sources if (found := each(given)) is not None), None)

    def _source(self, key: str, name: str) -> Render:
        group, *path = name.split(".")
        if name in _ATTRIBUTES:
            return attrgetter(f"transaction.{_ATTRIBUTES[name]}")
        if name in ("amount_minor", "amount_major"):
            return self._amount(name)
        if name == "uuid":
            return lambda _: str(uuid4())
        if group == "lookup" and len(path) == 1:
            return lambda given: _descend(given.transaction.lookup, path)
        if group == "request":
            return lambda given: _descend(given.request, path)
        if group == "found":
            return lambda given: _descend(given.found, path)
        if name == "api_key" or (group == "secrets" and len(path) == 1):
            secret = secret_named(key, name, self._settings)
            return lambda _: secret
        known = ", ".join(sorted(_ATTRIBUTES))
        raise ConfigurationError(f"{key}: there is no placeholder {{{name}}}; use {known}, {_OTHER_NAMES}")

    def _amount(self, name: str) -> Render:
        units, decimals = Units(**self._settings.decimals), EXPONENTS | self._settings.decimals

        def value(given: Given) -> int | Decimal:
            currency = given.transaction.currency
            minor = units.to_provider(given.transaction.amount_minor, currency)
            return minor if name == "amount_minor" else Decimal(minor).scaleb(-decimals.get(currency, 0))

        return value

    def _time(self, key: str, name: str, form: str) -> Render:
        if form and form != "unix" and "%" not in form:
            raise ConfigurationError(f"{key}: write {{{name}}}, {{{name}:unix}} or such as {{{name}:%Y%m%d}}")
        if form not in ("", "unix") and "timezone" not in self._settings.model_fields_set:
            raise ConfigurationError(f"{key}: {{{name}:{form}}} needs the provider's timezone; set timezone")
        zone = self._settings.timezone

        def value(given: Given) -> int | str:
            moment = (given.transaction.sent_at if name == "sent_at" else datetime.now(UTC)).astimezone(zone)
            if form == "unix":
                return int(moment.timestamp())
            return moment.strftime(form) if form else moment.isoformat(timespec="seconds")

        return value


def secret_named(key: str, name: str, settings: HttpSettings) -> str:
    secrets = settings.api_key if name == "api_key" else settings.secrets.get(name.removeprefix("secrets."))
    if not secrets:
        raise ConfigurationError(f"{key}: it uses {{{name}}}, and {name} is not set")
    return secrets[0].get_secret_value()


def _descend(value: Any, path: list[str]) -> Any:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _conversion(key: str, name: str, form: str) -> Callable[[str], object]:
    def number(text: str) -> Decimal:
        if not re.fullmatch(r"[0-9]{1,30}(\.[0-9]{1,10})?", text):
            raise Unanswered(f"not sent: {name} is not a number")
        return Decimal(text)

    if form == "number":
        return number
    if form in ("text", "upper", "lower"):
        return {"text": str.__str__, "upper": str.upper, "lower": str.lower}[form]
    if re.fullmatch(r"0[1-9][0-9]?", form):
        return lambda text: text.rjust(int(form), "0")
    raise ConfigurationError(
        f"{key}: after the colon write text, number, upper, lower, a width such as 06, "
        "or optional where the placeholder is a whole field of a body"
    )
