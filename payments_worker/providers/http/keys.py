"""Tells whether a signature was made over a message, with a shared secret or a provider's private key."""

import hmac
from base64 import b64decode
from collections.abc import Callable
from functools import partial
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from ...settings import ConfigurationError
from .mapping import Hmac, PublicKey

# Takes the signature, then the message.
Verify = Callable[[bytes, bytes], bool]

DECODERS: dict[str, Callable[[str], bytes]] = {
    "text": str.encode,
    "hex": bytes.fromhex,
    "base64": lambda text: b64decode(text, validate=True),
}
_HASHES = {"sha256": hashes.SHA256(), "sha384": hashes.SHA384(), "sha512": hashes.SHA512()}
_RSA_BITS_MIN = 2048


def with_secret(scheme: Hmac, secret: str) -> Verify:
    try:
        key = DECODERS[scheme.secret_encoding](secret)
    except ValueError:
        raise ConfigurationError(f"callback_secret: not {scheme.secret_encoding}") from None
    return lambda signature, message: hmac.compare_digest(
        hmac.digest(key, message, scheme.algorithm), signature
    )


def with_public_key(scheme: PublicKey, file: Path) -> Verify:
    """The key is only ever read from the configured file, never from an address in a callback."""
    problem = f"callback.public_key.files: {file}"
    try:
        pem = file.read_bytes()
        is_certificate = b"BEGIN CERTIFICATE" in pem
        key = x509.load_pem_x509_certificate(pem).public_key() if is_certificate else load_pem_public_key(pem)
    except (OSError, ValueError, UnsupportedAlgorithm):
        raise ConfigurationError(f"{problem} is not a PEM public key or certificate") from None
    algorithm = _HASHES[scheme.algorithm]
    if isinstance(key, rsa.RSAPublicKey) and key.key_size >= _RSA_BITS_MIN:
        pss = padding.PSS(padding.MGF1(algorithm), padding.PSS.AUTO)
        return partial(
            _passes, key.verify, (pss if scheme.padding == "pss" else padding.PKCS1v15(), algorithm)
        )
    if isinstance(key, ec.EllipticCurvePublicKey):
        return partial(_passes, key.verify, (ec.ECDSA(algorithm),))
    if isinstance(key, ed25519.Ed25519PublicKey):
        return partial(_passes, key.verify, ())
    raise ConfigurationError(f"{problem} is not an ECDSA, an Ed25519, or an RSA key of {_RSA_BITS_MIN} bits")


def _passes(verify: Callable[..., None], how: tuple[object, ...], signature: bytes, message: bytes) -> bool:
    try:
        verify(signature, message, *how)
    except InvalidSignature:
        return False
    return True
