"""How we reach one HTTP peer: a provider, or the gateway's event endpoint."""

import re
import ssl
from datetime import timedelta
from typing import Literal, Self

import certifi
from pydantic import Field, FilePath, SecretStr, field_validator, model_validator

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

    @field_validator("proxy")
    @classmethod
    def _is_an_http_proxy(cls, proxy: SecretStr | None) -> SecretStr | None:
        if proxy and not re.fullmatch(r"http://[^\s/]+/?", proxy.get_secret_value()):
            raise ValueError("write http://HOST:PORT or http://USER:PASSWORD@HOST:PORT")
        return proxy

    @model_validator(mode="after")
    def _has_usable_certificates(self) -> Self:
        if self.client_key and not self.client_certificate:
            raise ValueError("client_key needs client_certificate")
        if self.ca_bundle or self.client_certificate:
            self.tls_context()
        return self

    def tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_bundle or certifi.where())
        except OSError:
            raise ValueError("ca_bundle is not a readable file of PEM certificates") from None
        if self.client_certificate:
            try:
                # The empty password keeps OpenSSL from prompting for one.
                context.load_cert_chain(self.client_certificate, self.client_key, password="")
            except OSError:
                raise ValueError(
                    "client_certificate and client_key are not a PEM certificate and its unencrypted key"
                ) from None
        return context
