"""Which of a provider's settings belong to one account, and how a merchant's are laid over the rest."""

import re
from collections.abc import Iterator, Mapping
from secrets import token_hex
from typing import Any, get_args

from pydantic import BaseModel, SecretStr

from ..settings import ConfigurationError
from ..settings.connection import Connection

Section = Mapping[str, Any]


def credential_keys(settings: type[BaseModel]) -> list[str]:
    """Every secret and each of `account_keys`, with dots for nesting. Never an address, nor a mapping."""
    return list(_keys(settings))


def with_account(settings: type[BaseModel], section: Section, account: Section) -> dict[str, Any]:
    """None of the section's own credentials is left, so a key that the account lacks is missing."""
    keys = credential_keys(settings)
    if strays := [name for name in _paths(account, keys) if name not in keys]:
        raise ConfigurationError(f"{strays[0][:60]}: not a credential; an account takes {', '.join(keys)}")
    return _overlaid(_without(section, keys), account)


def with_stand_ins(settings: type[BaseModel], section: Section) -> dict[str, Any]:
    """Random values for the credentials that it needs, so that the rest is checked at start-up."""
    stand_ins = _required(settings, section)
    for name, inner in re.findall(r"\{(\w+)(?:\.(\w+))?\}", repr(section)):
        if name in credential_keys(settings):
            stand_ins[name] = {**stand_ins.get(name, {}), inner: token_hex()} if inner else token_hex()
    callback = section.get("callback")
    if isinstance(callback, Mapping) and "hmac" in callback:
        stand_ins["callback_secret"] = token_hex()
    return _overlaid(stand_ins, section)


def _keys(model: type[BaseModel], prefix: str = "") -> Iterator[str]:
    for name, field in model.model_fields.items():
        if name in Connection.model_fields:
            # All accounts share one transport.
            continue
        if name in getattr(model, "account_keys", ()) or SecretStr in _types(field.annotation):
            yield prefix + name
        elif not prefix and (inner := _model(field.annotation)):
            yield from _keys(inner, f"{name}.")


def _required(model: type[BaseModel], section: Section) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key in _keys(model):
        name, _, inner = key.partition(".")
        field = model.model_fields[name]
        if not inner and field.is_required():
            found[name] = token_hex()
        elif inner and isinstance(section.get(name), Mapping) and (nested := _model(field.annotation)):
            found[name] = _required(nested, section[name])
    return found


def _types(annotation: Any) -> list[Any]:
    return [annotation, *(each for argument in get_args(annotation) for each in _types(argument))]


def _model(annotation: Any) -> type[BaseModel] | None:
    models = (each for each in _types(annotation) if isinstance(each, type) and issubclass(each, BaseModel))
    return next(models, None)


def _paths(account: Section, keys: list[str]) -> Iterator[str]:
    for name, value in account.items():
        if name not in keys and isinstance(value, Mapping) and value:
            yield from (f"{name}.{inner}" for inner in value)
        else:
            yield name


def _without(section: Section, keys: list[str]) -> dict[str, Any]:
    kept = {name: value for name, value in section.items() if name not in keys}
    for name in {key.partition(".")[0] for key in keys}.intersection(kept):
        kept[name] = {inner: value for inner, value in kept[name].items() if f"{name}.{inner}" not in keys}
    return kept


def _overlaid(under: Section, over: Section) -> dict[str, Any]:
    both = (name for name in over if isinstance(under.get(name), Mapping) and isinstance(over[name], Mapping))
    return {**under, **over, **{name: {**under[name], **over[name]} for name in both}}
