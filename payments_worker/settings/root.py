"""The whole configuration, and where it is read from."""

import json
import os
import tomllib
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    SecretStr,
    StringConstraints,
    ValidationError,
    model_validator,
)
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from .access import Flower, Tokens
from .alerts import Alerts
from .embedded import announced_urls
from .events import Events
from .health import BreakerSettings, Health, TimeoutChain
from .retention import Retention
from .schedule import Attempts, Brake, Renewals, Schedule
from .servers import BrokerUrl, DatabaseUrl, RedisUrl
from .source import SourceSettings
from .values import ConfigurationError, PositiveDuration, Secrets

CONFIG_VARIABLE = "PAYMENTS_WORKER_CONFIG"
SECRETS_VARIABLE = "PAYMENTS_WORKER_SECRETS_DIR"
DEFAULT_CONFIG = Path("payments-worker.toml")

# Hosting platforms set these without our prefix.
_PLATFORM_VARIABLES = ("DATABASE_URL", "REDIS_URL", "BROKER_URL", "PORT")


ProviderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]


class _Environment(EnvSettingsSource):
    def __init__(self, settings_cls: type[BaseSettings]) -> None:
        super().__init__(settings_cls)
        self.env_vars = {name.lower(): value for name, value in _variables().items()}

    def decode_complex_value(self, field_name: str, field: object, value: Any) -> Any:
        """Only lists and tables are JSON. Read as JSON, a token such as 1e5 would turn into a number."""
        return json.loads(value) if value.startswith(("[", "{")) else value


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="PAYMENTS_WORKER_",
        env_nested_delimiter="__",
        extra="forbid",
        frozen=True,
        hide_input_in_errors=True,
    )

    database_url: DatabaseUrl | None = None
    redis_url: RedisUrl | None = None
    broker_url: BrokerUrl | None = None
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=1, le=65535)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    alive_file: Path | None = None
    secret_key: Secrets = ()
    unmatched_expire_after: PositiveDuration = timedelta(days=3)

    tokens: Tokens = Tokens()
    flower: Flower = Flower()
    schedule: Schedule = Schedule()
    attempts: Attempts = Attempts()
    brake: Brake = Brake()
    renewals: Renewals = Renewals()
    events: Events = Events()
    source: SourceSettings | None = None
    alerts: Alerts = Alerts.model_validate({})
    health: Health = Health()
    breaker: BreakerSettings = BreakerSettings()
    timeout_chain: TimeoutChain = TimeoutChain()
    retention: Retention = Retention()
    # Each adapter checks its own section: see providers/registry.py.
    providers: dict[ProviderName, dict[str, Any]] = Field(default_factory=dict, repr=False)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return _Environment(settings_cls), init_settings

    @model_validator(mode="after")
    def _has_real_keys(self) -> Self:
        if "..." in (key.get_secret_value() for key in self.secret_key):
            raise ValueError('secret_key is still "..."; `payments-worker init` makes a real one')
        return self

    def url(self, name: Literal["database_url", "redis_url", "broker_url"]) -> str:
        url: SecretStr | None = getattr(self, name)
        if url is None and name == "broker_url":
            return self.url("redis_url")
        if url is None:
            raise ConfigurationError(
                f"{name.upper()} is not set; set it, or try things out with `payments-worker up --embedded`"
            )
        return url.get_secret_value()


def config_path() -> Path | None:
    if named := os.environ.get(CONFIG_VARIABLE):
        return Path(named)
    return DEFAULT_CONFIG if DEFAULT_CONFIG.exists() else None


def load_settings(find_embedded: bool = True) -> Settings:
    values = _read(path) if (path := config_path()) else {}
    variables = _variables()
    values |= {name.lower(): variables[name] for name in _PLATFORM_VARIABLES if variables.get(name)}
    if find_embedded and not values.keys() & {"database_url", "redis_url"}:
        values |= announced_urls(path or DEFAULT_CONFIG)
    try:
        return Settings(**values)
    except ValidationError as error:
        raise ConfigurationError.from_validation(error) from None
    except SettingsError as error:
        raise ConfigurationError(f"{error}; in the environment, write lists and tables as JSON") from None


def _variables() -> dict[str, str]:
    """The environment, over the files of the secrets' directory, each of which is named as a variable."""
    secrets = {}
    if directory := os.environ.get(SECRETS_VARIABLE):
        path = Path(directory)
        try:
            for path in Path(directory).iterdir():
                name = path.name.upper()
                if name in _PLATFORM_VARIABLES or name.startswith("PAYMENTS_WORKER_"):
                    secrets[name] = path.read_text("utf-8-sig").rstrip("\n")
        except OSError as error:
            raise ConfigurationError(f"cannot read {path} ({SECRETS_VARIABLE}): {error.strerror}") from None
        except ValueError:
            raise ConfigurationError(f"{path} is not text in UTF-8") from None
    return secrets | dict(os.environ)


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigurationError(f"cannot read {path} ({CONFIG_VARIABLE}): {error.strerror}") from None
    except ValueError as error:
        raise ConfigurationError(f"{path} is not TOML in UTF-8: {error}") from None
