"""Encrypts stored requests: AES-256-GCM under the newest secret_key, with the key's id in front."""

import os
from base64 import b64decode, b64encode
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

_NONCE_BYTES = 12


class KeyIsGone(Exception):
    """The request was sealed under a secret_key that is no longer configured."""


class Vault:
    def __init__(self, secrets: Sequence[str]) -> None:
        keys = [HKDF(SHA256(), 32, None, b"stored request").derive(each.encode()) for each in secrets]
        self._ciphers = {sha256(key).hexdigest()[:8]: AESGCM(key) for key in keys}

    @property
    def key_ids(self) -> list[str]:
        """Newest first."""
        return list(self._ciphers)

    def seal(self, request: dict[str, Any]) -> str:
        key_id, cipher = next(iter(self._ciphers.items()))
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + cipher.encrypt(nonce, msgspec.json.encode(request), None)
        return f"{key_id}.{b64encode(sealed).decode()}"

    def can_unseal(self, sealed: str) -> bool:
        try:
            self.unseal(sealed)
        except (KeyIsGone, InvalidTag, ValueError):
            return False
        return True

    def unseal(self, sealed: str) -> dict[str, Any]:
        key_id, _, text = sealed.partition(".")
        if key_id not in self._ciphers:
            raise KeyIsGone
        raw = b64decode(text)
        plain = self._ciphers[key_id].decrypt(raw[:_NONCE_BYTES], raw[_NONCE_BYTES:], None)
        return msgspec.json.decode(plain, type=dict[str, Any])
