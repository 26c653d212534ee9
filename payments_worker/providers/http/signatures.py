"""Checks a callback's HMAC in the scheme that the mapping describes."""

import hmac
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping

from ...settings import ConfigurationError
from .fields import compile_path, decode, scalar
from .mapping import Encoding, Hmac
from .templates import split_template

# From a callback's headers and body. A header may give one name several values, as during a rotation.
Values = Callable[[Mapping[str, str], bytes], list[bytes]]

_KEY_READERS: dict[str, Callable[[str], bytes]] = {
    "text": str.encode,
    "hex": bytes.fromhex,
    "base64": lambda text: b64decode(text, validate=True),
}


class HmacCheck:
    def __init__(self, scheme: Hmac, secrets: list[str], encoding: Encoding) -> None:
        self._scheme = scheme
        self._encoding = encoding
        try:
            self._keys = [_KEY_READERS[scheme.secret_encoding](secret) for secret in secrets]
        except ValueError:
            raise ConfigurationError(f"callback_secret: not {scheme.secret_encoding}") from None
        pieces = list(split_template("callback.hmac.message", scheme.message))
        names = [name for _, name, _ in pieces if name is not None]
        if not any(name == "body" or name.startswith("field.") for name in names):
            raise ConfigurationError("callback.hmac.message: it must hold {body} or a {field.NAME}")
        if scheme.timestamp and scheme.timestamp not in scheme.message:
            raise ConfigurationError("callback.hmac.timestamp: it is not in message, so it proves nothing")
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
            given = self._signatures(headers, body)
        except (IndexError, ValueError, OverflowError):
            return False
        if self._scheme.encoding == "hex":
            given = [signature.lower() for signature in given]
        expected = [self._sign(key, message) for key in self._keys]
        return any(hmac.compare_digest(ours, theirs) for ours in expected for theirs in given)

    def _sign(self, key: bytes, message: bytes) -> bytes:
        digest, prefix = hmac.digest(key, message, self._scheme.algorithm), self._scheme.prefix.encode()
        if self._scheme.encoding == "hex":
            return prefix.lower() + digest.hex().encode()
        return prefix + b64encode(digest)

    def _is_recent(self, timestamp: int) -> bool:
        seconds = timestamp / 1000 if self._scheme.timestamp_unit == "ms" else timestamp
        return abs(time.time() - seconds) <= self._scheme.tolerance.total_seconds()

    def _single(self, key: str, template: str) -> Values:
        match list(split_template(f"callback.hmac.{key}", template)):
            case [("", str(name), "")] if name != "body":
                return self._values(key, name)
        raise ConfigurationError(f"callback.hmac.{key}: write one placeholder, such as {{header.x-{key}}}")

    def _values(self, key: str, name: str) -> Values:
        key = f"callback.hmac.{key}"
        match name.split("."):
            case ["body"]:
                return lambda _, body: [body]
            case ["header", header]:
                return lambda headers, _: _present(headers.get(header.lower()))
            case ["header", header, part]:
                return lambda headers, _: _parts(headers.get(header.lower(), ""), part)
            case ["field", _, *_]:
                pick = compile_path(key, name.removeprefix("field."))
                return lambda _, body: _present(scalar(pick(decode(self._encoding, body))))
        raise ConfigurationError(
            f"{key}: use {{body}}, {{header.NAME}}, {{header.NAME.PART}} or {{field.NAME}}"
        )


def _present(value: str | None) -> list[bytes]:
    return [] if value is None else [value.encode()]


def _parts(header: str, name: str) -> list[bytes]:
    """From a header such as "t=1700000000,v1=5257a8"."""
    pairs = (pair.strip().partition("=") for pair in header.replace(";", ",").split(","))
    return [value.encode() for key, _, value in pairs if key == name]
