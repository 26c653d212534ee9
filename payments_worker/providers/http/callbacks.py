"""Verifies and reads a mapped provider's callbacks."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ...domain.evidence import Answer, Status
from ...settings import ConfigurationError
from ...settings.events import WebhookSecrets
from ...settings.values import reveal
from ...transport.webhooks import is_signed
from ..adapter import BadSignature, Callback, UnreadableCallback
from ..replies import TEXT_LENGTH_MAX, Unanswered, storable
from .fields import compile_path, decode
from .mapping import OUR_REFERENCE, Encoding, HttpSettings
from .problems import check_reply
from .reading import Reader, ReplyKeys
from .signatures import SignatureCheck

IsAuthentic = Callable[[Mapping[str, str], bytes], bool]

_NEWS = (Status.PROCESSING, Status.FAILED, Status.SUCCESS, Status.REVERSED, Status.RETURNED)
# These find a row in the reply to a call. A callback has `items` instead.
_OF_CALLS = ("select", "incomplete", "absent", "found")


def callback_reader(settings: HttpSettings) -> "CallbackReader | None":
    mapping, has_secret = settings.callback, bool(settings.callback_secret)
    if not mapping.signed and (has_secret or mapping.hmac or mapping.public_key):
        raise ConfigurationError("callback.signed: false, but callback_secret, hmac or public_key is set")
    if mapping.hmac and not has_secret:
        raise ConfigurationError("callback_secret: missing, and callback.hmac needs it")
    if mapping.public_key and has_secret:
        raise ConfigurationError("callback.public_key: it takes the place of callback_secret; keep one")
    return CallbackReader(settings) if has_secret or mapping.public_key or not mapping.signed else None


class CallbackReader:
    def __init__(self, settings: HttpSettings) -> None:
        self._mapping = mapping = settings.callback
        for field in mapping.reply.model_fields_set.intersection(_OF_CALLS):
            raise ConfigurationError(f"callback.reply.{field}: a callback has callback.items instead")
        keys = ReplyKeys("callback", mapping.reply, settings.reply, "")
        keys.mapping = reply = keys.mapping.model_copy(update=dict.fromkeys(_OF_CALLS))
        self._is_authentic, self._is_signed_in_full = _signature(settings, reply.encoding)
        # A signature over some fields leaves the others open to forgery, so it earns only an inquiry.
        self.is_believed = self._is_signed_in_full and not mapping.hints_only
        if self.is_believed:
            check_reply("callback", keys)
        self._reader = Reader(keys, settings, None)
        self._items = compile_path("callback.items", mapping.items or "[@]")
        if not reply.reference or reply.expected_reference != OUR_REFERENCE:
            raise ConfigurationError("callback.reply.reference: give the JMESPath of our transaction id")

    def read(self, headers: Mapping[str, str], body: bytes) -> Callback:
        if not self._is_authentic(headers, body):
            raise BadSignature
        encoding = self._reader.mapping.encoding
        if (document := decode(encoding, body)) is None:
            raise UnreadableCallback(f"the body is not well-formed {encoding}")
        # Providers send news of every sort to one address, and disable an address that refuses it.
        items = self._items(document, None)
        answers = [
            (reference, self._answer(item))
            for item in (items if isinstance(items, list) else [items])
            if (reference := self._reader.reference(item))
            and len(reference) <= TEXT_LENGTH_MAX
            and "\x00" not in reference
        ]
        return Callback(answers, self._mapping.acknowledgement.encode(), self._mapping.acknowledgement_type)

    def _answer(self, item: Any) -> Answer:
        if not self._is_signed_in_full:
            return Answer(Status.HINT, reason="the callback's content is not signed")
        hint = Answer(Status.HINT, disputed=self._reader.is_disputed(item))
        if not self.is_believed:
            return hint
        try:
            answer = self._reader.read(item, None)
        except Unanswered as error:
            hint.reason = str(error)
            return hint
        if isinstance(answer, Answer):
            answer = storable(answer)
            if answer.status in _NEWS:
                return answer
            hint.code = answer.code
        hint.reason = "the callback gives no usable status"
        return hint


def _signature(settings: HttpSettings, encoding: Encoding) -> tuple[IsAuthentic, bool]:
    """The check, and whether it covers the whole body."""
    mapping = settings.callback
    if not mapping.signed:
        return lambda *_: True, False
    if scheme := mapping.hmac or mapping.public_key:
        check = SignatureCheck(scheme, settings, encoding)
        return check, check.covers_body
    secrets = reveal(settings.callback_secret)
    try:
        TypeAdapter(WebhookSecrets).validate_python(secrets)
    except ValidationError as error:
        raise ConfigurationError.from_validation(error, "callback_secret") from None
    return partial(is_signed, secrets), True
