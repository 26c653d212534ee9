"""Puts a mapping's parts together."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ...domain.evidence import Answer, Status, no_answer
from ...settings import ConfigurationError
from ...transport.messages import Operation, Reply, Request
from ..adapter import Adapter, BadSignature, Callback
from ..facts import TransactionFacts
from .callbacks import CallbackReader
from .calls import RequestBuilder, shared_lookups
from .credentials import Tokens, fixed_authorization
from .mapping import CallMapping, HttpSettings
from .reading import Reader
from .templates import ATTEMPT_IDENTIFIERS, Stored, Templates


class _MappedCall:
    def __init__(self, name: str, call: CallMapping, settings: HttpSettings) -> None:
        self.builder = RequestBuilder(name, call, settings)
        self.reader = Reader(name, call.reply, settings)
        reply, templates = self.reader.mapping, Templates(settings)
        key = f"{name}.reply.expected_reference"
        self.expected_reference = templates.text(key, reply.expected_reference) if reply.reference else None
        self.placeholders = self.builder.required | templates.used


class HttpAdapter(Adapter):
    settings_class = HttpSettings

    def __init__(self, settings: HttpSettings) -> None:
        super().__init__(settings)
        if re.search("[?#]", settings.base_url):
            raise ConfigurationError("base_url: it cannot hold ? or #; parameters go in each call's query")
        if settings.reply and not (settings.inquiry or settings.send or settings.reversal):
            raise ConfigurationError("reply: no call is mapped; add inquiry, with its method and path")
        self._calls = {name: _MappedCall(name, call, settings) for name, call in settings.calls().items()}
        self.has_inquiry = "inquiry" in self._calls
        self.has_send = "send" in self._calls
        self.has_reversal = "reversal" in self._calls
        self.legal_reference = _pattern("legal_reference", settings.legal_reference or self.legal_reference)
        self.legal_key = _pattern("legal_key", settings.legal_key or self.legal_key)
        used = {name for call in self._calls.values() for name in call.placeholders}
        self.lookup_keys = tuple(
            sorted(name.partition(".")[2] for name in used if name.startswith("lookup."))
        )

        self.account_lookup_keys = settings.account_lookup_keys
        self.shared_lookup_keys = settings.shared_lookup_keys + settings.account_lookup_keys
        self.new_attempts_lack = next(_lacks(self._calls, shared_lookups(settings)), None)

        self._authorization = fixed_authorization(settings, [call.builder for call in self._calls.values()])
        self._tokens = Tokens(settings.oauth) if settings.oauth else None
        self.requests_per_operation = 2 if self._tokens else 1

        takes_callbacks = settings.callback_secret or not settings.callback.signed
        if settings.callback.hmac and not takes_callbacks:
            raise ConfigurationError("callback_secret: missing, and callback.hmac needs it")
        self._callbacks = CallbackReader(settings) if takes_callbacks else None
        if self._callbacks and not self._callbacks.is_believed and not self.has_inquiry:
            raise ConfigurationError("callback: not signed in full, it can only set off an inquiry; map one")

    def inquire(self, transaction: TransactionFacts) -> Operation[Answer]:
        return self._call("inquiry", transaction, None)

    def send(self, transaction: TransactionFacts, request: dict[str, Any]) -> Operation[Answer]:
        answer = yield from self._call("send", transaction, request)
        if answer.status in (Status.NOT_FOUND, Status.NOT_REVERSIBLE):
            return no_answer("the reply to a send is neither an approval nor a decline")
        return answer

    def reverse(self, transaction: TransactionFacts) -> Operation[Answer]:
        return self._call("reversal", transaction, None)

    def read_decline(self, code: str | None, advice_code: str | None) -> Answer:
        if call := self._calls.get("send") or self._calls.get("inquiry"):
            return call.reader.declined(code, advice_code=advice_code)
        return super().read_decline(code, advice_code)

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Callback:
        if self._callbacks is None:
            raise BadSignature
        return self._callbacks.read(headers, body)

    def _call(self, name: str, transaction: TransactionFacts, stored: Stored) -> Operation[Answer]:
        call = self._calls[name]
        request = call.builder.build(transaction, stored)
        expected = call.expected_reference(transaction, stored) if call.expected_reference else None
        if self._tokens is None:
            reply = yield _authorized(request, self._authorization) if self._authorization else request
        elif granted := (yield from _with_token(request, self._tokens, may_repeat=name == "inquiry")):
            reply = granted
        else:
            return Answer(Status.NO_ANSWER, credential_refused=True, reason="no access token was granted")
        return call.reader.read_reply(reply, expected)


def _lacks(calls: Mapping[str, _MappedCall], shared: set[str]) -> Iterator[str]:
    """Rule 19: a new attempt inherits nothing that names the one before, and must be told from it."""
    for name, call in calls.items():
        for key in sorted(each for each in call.placeholders - shared if each.startswith("lookup.")):
            yield f"its {name} needs {key}, which is not in shared_lookup_keys"
        if not call.builder.naming & ATTEMPT_IDENTIFIERS:
            yield f"its {name} has neither {{transaction_id}} nor {{idempotency_key}}"


def _authorized(request: Request, authorization: str) -> Request:
    return Request(
        request.method, request.url, {**request.headers, "Authorization": authorization}, request.body
    )


def _with_token(request: Request, tokens: Tokens, *, may_repeat: bool) -> Operation[Reply | None]:
    kept = tokens.kept()
    if not (authorization := kept or (yield from tokens.fetch())):
        return None
    reply = yield _authorized(request, authorization)
    if reply.status == 401:
        tokens.forget(authorization)
        # A kept token may have been revoked early, which says nothing against our credentials.
        if kept and may_repeat:
            return (yield from _with_token(request, tokens, may_repeat=False))
    return reply


def _pattern(key: str, pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except re.error as error:
        raise ConfigurationError(f"{key}: not a regular expression ({error})") from None
