"""How we reach one HTTP peer: a provider, or the gateway's event endpoint."""

from datetime import timedelta
from typing import Literal

from pydantic import Field, FilePath

from .values import PositiveDuration, Secret, Section


class Connection(Section):
    transport: Literal["aiohttp", "requests"] = "aiohttp"
    connect_timeout: PositiveDuration = timedelta(seconds=3)
    read_timeout: PositiveDuration = timedelta(seconds=20)
    max_in_flight: int = Field(100, ge=1, le=20_000)
    ca_bundle: FilePath | None = None
    client_certificate: FilePath | None = None
    client_key: FilePath | None = None
    proxy: Secret | None = None
