"""Checks a callback's signature in the scheme that the mapping describes."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from zlib import crc32

from ...settings import ConfigurationError
from ...settings.values import reveal
from .fields import compile_path, decode, scalar
from .keys import DECODERS, with_public_key, with_secret
from .mapping import Encoding, Hmac, HttpSettings, PublicKey
from .templates import secret_named, split_template

# From a callback's headers and body. A header may give one name several values, as during a rotation.
Values = Callable[[Mapping[str, str], bytes], list[bytes]]

# Each costs a pass over the body, and a stranger chooses how many a header holds.
_SIGNATURES_MAX = 10


class SignatureCheck:
    def __init__(self, scheme: Hmac | PublicKey, settings: HttpSettings, encoding: Encoding) -> None:
        self._scheme, self._settings, self._encoding = scheme, settings, encoding
        if isinstance(scheme, Hmac):
            self._key = "callback.hmac"
            self._verifiers = [with_secret(scheme, secret) for secret in reveal(settings.callback_secret)]
        else:
            self._key = "callback.public_key"
            self._verifiers = [with_public_key(scheme, file) for file in scheme.files]
        pieces = list(split_template(f"{self._key}.message", scheme.message))
        names = [name for _, name, _ in pieces if name is not None]
        if not any(name in ("body", "body_crc32") or name.startswith("field.") for name in names):
            raise ConfigurationError(f"{self._key}.message: it must hold {{body}} or a {{field.NAME}}")
        if scheme.timestamp and scheme.timestamp not in scheme.message:
            raise ConfigurationError(f"{self._key}.timestamp: it is not in message, so it proves nothing")
        # Anyone can make another body with the same CRC-32.
        self.covers_body = "body" in names
        self._message = [
            (literal.encode(), None if name is None else self._values("message", name))
            for literal, name, _ in pieces
        ]
        self._signatures = self._single("signature", scheme.signature)
        self._timestamps = self._single("timestamp", scheme.timestamp) if scheme.timestamp else None

    def __call__(self, headers: Mapping[str, str], body: bytes) -> bool:
        try:
            message = b"".join(
                literal + (values(headers, body)[0] if values else b"") for literal, values in self._message
            )
            if self._timestamps and not self._is_recent(int(self._timestamps(headers, body)[0])):
                return False
            given = self._signatures(headers, body)[:_SIGNATURES_MAX]
        except (IndexError, ValueError, OverflowError):
            return False
        return any(verify(each, message) for each in self._decoded(given) for verify in self._verifiers)

    def _decoded(self, signatures: list[bytes]) -> Iterator[bytes]:
        prefix = self._scheme.prefix.encode()
        for signature in signatures:
            if signature[: len(prefix)].lower() == prefix.lower():
                with suppress(ValueError):
                    yield DECODERS[self._scheme.encoding](signature[len(prefix) :].decode())

    def _is_recent(self, timestamp: int) -> bool:
        seconds = timestamp / 1000 if self._scheme.timestamp_unit == "ms" else timestamp
        return abs(time.time() - seconds) <= self._scheme.tolerance.total_seconds()

    def _single(self, key: str, template: str) -> Values:
        match list(split_template(f"{self._key}.{key}", template)):
            case [("", str(name), "")] if name.startswith(("header.", "field.")):
                return self._values(key, name)
        raise ConfigurationError(f"{self._key}.{key}: write one placeholder, such as {{header.x-{key}}}")

    def _values(self, key: str, name: str) -> Values:
        key = f"{self._key}.{key}"
        match name.split("."):
            case ["body"]:
                return lambda _, body: [body]
            case ["body_crc32"]:
                return lambda _, body: [b"%d" % crc32(body)]
            case ["secrets", _]:
                secret = secret_named(key, name, self._settings).encode()
                return lambda *_: [secret]
            case ["header", header]:
                return lambda headers, _: _present(headers.get(header.lower()))
            case ["header", header, part]:
                return lambda headers, _: _parts(headers.get(header.lower(), ""), part)
            case ["field", _, *_]:
                pick = compile_path(key, name.removeprefix("field."))
                return lambda _, body: _present(scalar(pick(decode(self._encoding, body), None)))
        raise ConfigurationError(
            f"{key}: use {{body}}, {{body_crc32}}, {{header.NAME}}, {{header.NAME.PART}}, {{field.NAME}} "
            "or {secrets.NAME}"
        )


def _present(value: str | None) -> list[bytes]:
    return [] if value is None else [value.encode()]


def _parts(header: str, name: str) -> list[bytes]:
    """From a header such as "t=1700000000,v1=5257a8"."""
    pairs = (pair.strip().partition("=") for pair in header.replace(";", ",").split(","))
    return [value.encode() for key, _, value in pairs if key == name]
