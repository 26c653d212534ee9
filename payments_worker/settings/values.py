"""The kinds of value that settings hold."""

import re
from datetime import timedelta
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)\s*(ms|s|m|h|d)")
_DURATION_MAX = timedelta(days=3660)


class ConfigurationError(Exception):
    """The message names the setting and what is wrong with it."""

    @classmethod
    def from_validation(cls, error: ValidationError, *prefix: str) -> "ConfigurationError":
        return cls(describe_errors(error, *prefix, unknown="unknown setting; check its spelling and section"))


def describe_errors(error: ValidationError, *prefix: str, unknown: str = "unknown field") -> str:
    """Name each bad field. Values are left out, as they may be secrets."""
    lines = []
    for problem in error.errors(include_input=False)[:20]:
        name = ".".join(str(part) for part in (*prefix, *problem["loc"]))
        cause = unknown if problem["type"] == "extra_forbidden" else problem["msg"]
        lines.append(f"{name}: {cause.removeprefix('Value error, ')}".removeprefix(": "))
    return "; ".join(lines)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, validate_default=True, hide_input_in_errors=True)


def parse_duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    match = _DURATION.fullmatch(str(value).strip().lower())
    if not match:
        raise ValueError('write a duration with its unit, such as "500ms", "30s", "5m", "1h" or "7d"')
    seconds = float(match[1]) * _SECONDS[match[2]]
    if seconds > _DURATION_MAX.total_seconds():
        raise ValueError("a duration is at most ten years")
    return timedelta(seconds=seconds)


def durations(*texts: str) -> tuple[timedelta, ...]:
    return tuple(parse_duration(text) for text in texts)


def _listed(value: Any) -> Any:
    """One value stands for a list of one."""
    return [value] if isinstance(value, str) else value


def _above_zero(value: timedelta) -> timedelta:
    if not value:
        raise ValueError("must be longer than zero")
    return value


def _web_address(value: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#]+\S*", value):
        raise ValueError("write an address that starts with https:// or http://")
    return value


Listed = BeforeValidator(_listed)
Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
PositiveDuration = Annotated[Duration, AfterValidator(_above_zero)]
Secret = Annotated[SecretStr, Field(min_length=1)]
# Newest first: the first is used, and all are accepted.
Secrets = Annotated[tuple[Secret, ...], Listed]
WebAddress = Annotated[str, AfterValidator(_web_address)]


def reveal(secrets: tuple[SecretStr, ...]) -> list[str]:
    return [secret.get_secret_value() for secret in secrets]
