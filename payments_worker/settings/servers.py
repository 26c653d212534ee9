"""The addresses of PostgreSQL, Redis and the broker, each read one way for all its clients."""

import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from pydantic import AfterValidator, SecretStr

if TYPE_CHECKING:
    from sqlalchemy import URL

REDIS_SCHEMES = ("redis", "rediss", "sentinel", "sentinels")

_BAD_PORT = "its port is not a number; percent-encode any @ or / in the password"
_SEVERAL_HOSTS = re.compile(r"(?P<start>[^/]+//(?:[^/]*@)?)(?P<hosts>[^/?@]*,[^/?@]*)(?P<rest>[/?].*)?")
_VERIFY_MODES = {"required": ssl.CERT_REQUIRED, "optional": ssl.CERT_OPTIONAL, "none": ssl.CERT_NONE}


def database_address(url: str) -> "URL":
    """Also takes libpq's list of hosts. Raises ValueError."""
    # Imported here, as commands that need no database start faster without it.
    from sqlalchemy import make_url

    several, query = _SEVERAL_HOSTS.fullmatch(url), {}
    if several:
        hosts = _hosts(several["hosts"], 5432)
        query = {
            "host": ",".join(host for host, _ in hosts),
            "port": ",".join(str(port) for _, port in hosts),
        }
        url = several["start"] + (several["rest"] or "")
    try:
        return make_url(url).set(drivername="postgresql+psycopg2").update_query_dict(query)
    except ValueError:
        raise ValueError(_BAD_PORT) from None


@dataclass(frozen=True, slots=True)
class Sentinels:
    hosts: list[tuple[str, int]]
    master_name: str
    # The sentinels' own, as redis-py's keyword arguments.
    login: dict[str, str]


@dataclass(frozen=True, slots=True, repr=False)
class RedisAddress:
    # Without the options below. With sentinels, it has the master's login and database.
    url: str
    # As redis-py's keyword arguments; empty without TLS.
    tls: dict[str, Any]
    sentinels: Sentinels | None

    @classmethod
    def read(cls, url: str) -> "RedisAddress":
        """Raises ValueError."""
        url, tls = split_tls(url)
        parts, sentinels = urlsplit(url), None
        login, at, listed = parts.netloc.rpartition("@")
        if parts.scheme.startswith("sentinel"):
            query = dict(parse_qsl(parts.query))
            master_name = query.pop("master_name", None)
            own = {name: query.pop(f"sentinel_{name}", "") for name in ("username", "password")}
            if not master_name or ";" in url:
                raise ValueError("write sentinel://HOST:PORT,HOST:PORT/0?master_name=NAME")
            sentinels = Sentinels(_hosts(listed, 26379), master_name, {k: v for k, v in own.items() if v})
            url = parts._replace(scheme="redis", netloc=login + at, query=urlencode(query)).geturl()
        else:
            _hosts(listed, 6379)
        return cls(url, tls, sentinels)


def split_tls(url: str) -> tuple[str, dict[str, Any]]:
    """Takes out the ssl_ options, which Celery and redis-py spell differently. Both check all by default."""
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    tls: dict[str, Any] = {name: options.pop(name) for name in list(options) if name.startswith("ssl_")}
    if address.partition(":")[0] not in ("rediss", "sentinels", "amqps"):
        if tls:
            raise ValueError("ssl_ options need rediss://, sentinels:// or amqps://")
        return url, {}
    mode = _VERIFY_MODES.get(tls.get("ssl_cert_reqs", "required").lower().removeprefix("cert_"))
    if mode is None:
        raise ValueError("ssl_cert_reqs is required, optional or none")
    checks_name = tls.get("ssl_check_hostname", "true").lower() not in ("false", "no", "0")
    tls |= {"ssl_cert_reqs": mode, "ssl_check_hostname": checks_name and mode != ssl.CERT_NONE}
    if ";" in address and address.startswith("amqps") and tls["ssl_check_hostname"]:
        raise ValueError("only one host's name can be verified; name one, or add ssl_check_hostname=false")
    return f"{address}?{urlencode(options)}".removesuffix("?"), tls


def _hosts(listed: str, default_port: int) -> list[tuple[str, int]]:
    try:
        addresses = [urlsplit(f"//{each}") for each in listed.split(",")]
        return [(each.hostname or "localhost", each.port or default_port) for each in addresses]
    except ValueError:
        raise ValueError(_BAD_PORT) from None


def _server(read: Callable[[str], object], *schemes: str) -> AfterValidator:
    def check(url: SecretStr) -> SecretStr:
        if schemes and url.get_secret_value().partition("://")[0] not in schemes:
            raise ValueError(f"write an address that starts with {schemes[0]}://")
        read(url.get_secret_value())
        return url

    return AfterValidator(check)


def _read_broker(url: str) -> object:
    return RedisAddress.read(url) if url.partition("://")[0] in REDIS_SCHEMES else split_tls(url)


DatabaseUrl = Annotated[SecretStr, _server(database_address, "postgresql", "postgres", "postgresql+psycopg2")]
RedisUrl = Annotated[SecretStr, _server(RedisAddress.read, *REDIS_SCHEMES)]
BrokerUrl = Annotated[SecretStr, _server(_read_broker)]
