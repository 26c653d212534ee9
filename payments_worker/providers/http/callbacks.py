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
from .fields import compile_path, decode, scalar
from .mapping import OUR_REFERENCE, HttpSettings
from .reading import Reader
from .signatures import HmacCheck

_NEWS = (Status.PROCESSING, Status.FAILED, Status.SUCCESS, Status.REVERSED, Status.RETURNED)


class CallbackReader:
    def __init__(self, settings: HttpSettings) -> None:
        self._mapping = mapping = settings.callback
        self._reader = Reader("callback", mapping.reply, settings)
        self._items = compile_path("callback.items", mapping.items) if mapping.items else None
        reply = self._reader.mapping
        if reply.reference is None or reply.expected_reference != OUR_REFERENCE:
            raise ConfigurationError("callback.reply.reference: give the JMESPath of our transaction id")

        self._is_authentic: Callable[[Mapping[str, str], bytes], bool]
        secrets = reveal(settings.callback_secret)
        # A signature over some fields leaves the others open to forgery, so it earns only an inquiry.
        self.is_believed = mapping.signed
        if not mapping.signed:
            if secrets or mapping.hmac:
                raise ConfigurationError(
                    "callback.signed: false, but callback_secret or callback.hmac is set"
                )
            self._is_authentic = lambda *_: True
        elif mapping.hmac:
            self._is_authentic = check = HmacCheck(mapping.hmac, secrets, reply.encoding)
            self.is_believed = check.covers_body
        else:
            try:
                TypeAdapter(WebhookSecrets).validate_python(secrets)
            except ValidationError as error:
                raise ConfigurationError.from_validation(error, "callback_secret") from None
            self._is_authentic = partial(is_signed, secrets)

    def read(self, headers: Mapping[str, str], body: bytes) -> Callback:
        if not self._is_authentic(headers, body):
            raise BadSignature
        encoding = self._reader.mapping.encoding
        if (document := decode(encoding, body)) is None:
            raise UnreadableCallback(f"the body is not well-formed {encoding}")
        items = self._items(document) if self._items else [document]
        if not isinstance(items, list):
            raise UnreadableCallback(f"the body has no list at {self._mapping.items}")
        answers = [(self._reference(item), self._answer(item)) for item in items]
        return Callback(answers, self._mapping.acknowledgement.encode(), self._mapping.acknowledgement_type)

    def _reference(self, item: Any) -> str:
        reference = scalar(self._reader.reference(item))
        if not reference or len(reference) > TEXT_LENGTH_MAX or "\x00" in reference:
            raise UnreadableCallback(f"{self._reader.mapping.reference} is missing or not a transaction id")
        return reference

    def _answer(self, item: Any) -> Answer:
        if not self.is_believed:
            return Answer(Status.HINT, reason="the callback's content is not signed")
        try:
            answer = storable(self._reader.read(item))
        except Unanswered as error:
            return Answer(Status.HINT, reason=str(error))
        if answer.status in _NEWS:
            return answer
        return Answer(Status.HINT, code=answer.code, reason="the callback gives no usable status")
