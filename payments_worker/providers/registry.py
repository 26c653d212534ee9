"""Builds each configured provider's adapter, and refuses settings that cannot work."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..domain.model import Kind
from ..settings import ConfigurationError, Settings
from .adapter import Adapter
from .credentials import with_account, with_stand_ins
from .tokens import TokenStore

_ATTEMPTS = (Kind.CHARGE, Kind.TRANSFER)
_BUILT_IN = {
    "http": f"{__package__}.http:HttpAdapter",
    "stripe": f"{__package__}.stripe:StripeAdapter",
    "toss": f"{__package__}.toss:TossAdapter",
    "portone": f"{__package__}.portone:PortOneAdapter",
    "adyen": f"{__package__}.adyen:AdyenAdapter",
}


def load_providers(settings: Settings, token_store: TokenStore | None = None) -> dict[str, Adapter]:
    adapters = {name: _load(name, section, settings) for name, section in settings.providers.items()}
    for adapter in adapters.values():
        adapter.token_store = token_store
    problems = [f"providers.{name}.{each}" for name in adapters for each in _contradictions(name, adapters)]
    if problems:
        raise ConfigurationError("; ".join(problems))
    return adapters


def load_account(settings: Settings, name: str, credentials: Mapping[str, Any]) -> Adapter:
    """The provider's adapter, with one merchant's credentials in place of any others."""
    section = settings.providers[name]
    adapter_class = _adapter_class(name, section.get("adapter", "http"))
    return _build(adapter_class, with_account(adapter_class.settings_class, section, credentials), settings)


def _load(name: str, section: Mapping[str, Any], settings: Settings) -> Adapter:
    adapter_class = _adapter_class(name, section.get("adapter", "http"))
    if _is_per_merchant(section):
        section = with_stand_ins(adapter_class.settings_class, section)
    return _build(adapter_class, section, settings, "providers", name)


def _is_per_merchant(section: Mapping[str, Any]) -> bool:
    try:
        return TypeAdapter(bool).validate_python(section.get("per_merchant", False))
    except ValidationError:
        # Building the adapter reports it.
        return False


def _build(
    adapter_class: type[Adapter], section: Mapping[str, Any], settings: Settings, *place: str
) -> Adapter:
    """Errors name each key below `place`."""
    schedule = section.get("schedule", {})
    if isinstance(schedule, Mapping):
        # The provider's own keys win over the global ones, and those over the adapter's defaults.
        defaults = adapter_class.settings_class.model_fields["schedule"].default
        schedule = {**dict(defaults), **settings.schedule.model_dump(exclude_unset=True), **schedule}
    try:
        return adapter_class(adapter_class.settings_class.model_validate({**section, "schedule": schedule}))
    except ValidationError as error:
        raise ConfigurationError.from_validation(error, *place) from None
    except ConfigurationError as error:
        raise ConfigurationError(".".join((*place, str(error)))) from None


def _adapter_class(name: str, adapter: object) -> type[Adapter]:
    key = f"providers.{name}.adapter"
    path = _BUILT_IN.get(str(adapter), str(adapter))
    if ":" not in path:
        raise ConfigurationError(f'{key}: write one of {", ".join(_BUILT_IN)}, or "package:Class"')
    try:
        found = resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigurationError(f"{key}: cannot import {path} ({error}); is it installed?") from None
    if not (isinstance(found, type) and issubclass(found, Adapter)):
        raise ConfigurationError(f"{key}: {path} is not a subclass of {Adapter.__module__}.Adapter")
    return found


def _contradictions(name: str, adapters: Mapping[str, Adapter]) -> Iterator[str]:
    adapter = adapters[name]
    settings = adapter.settings
    if settings.late_success == "reverse" and not adapter.has_reversal:
        yield 'late_success: "reverse" needs a reversal, and this provider has none'
    if settings.give_up_within and not adapter.has_reversal:
        yield "give_up_within: giving up needs a reversal, and this provider has none"
    if settings.idempotency_window and not adapter.has_send:
        yield "idempotency_window: it allows resends, and this provider has no way to send"
    for other in settings.compensate_with:
        if other == name:
            yield "compensate_with: a compensation goes through another provider; remove this one"
        elif other not in adapters:
            yield f"compensate_with: there is no [providers.{other}]"
        elif not adapters[other].has_send:
            yield f"compensate_with: {other} has no way to send"
        elif keys := [key for kind in _ATTEMPTS for key in adapters[other].lookup_keys_for(kind)]:
            yield f"compensate_with: {other} needs lookup.{keys[0]}, which a new attempt would not have"
        elif lack := adapters[other].new_attempts_lack:
            yield f"compensate_with: {other} could not tell a new attempt from another: {lack}"
