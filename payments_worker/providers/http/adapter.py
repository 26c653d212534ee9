"""Puts a mapping's parts together."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any

from ...domain.evidence import Answer, Status, no_answer
from ...domain.model import Kind
from ...settings import ConfigurationError
from ...transport.messages import Operation, Reply, Request
from ..adapter import Adapter, BadSignature, Callback
from ..facts import TransactionFacts
from .callbacks import callback_reader
from .credentials import fixed_authorization, oauth_tokens
from .kinds import calls_by_kind, lookup_keys, new_attempts_lack
from .mapping import HttpSettings
from .steps import Call
from .templates import Given, Missing


class HttpAdapter(Adapter):
    settings_class = HttpSettings

    def __init__(self, settings: HttpSettings) -> None:
        super().__init__(settings)
        if re.search("[?#]", settings.base_url):
            raise ConfigurationError("base_url: it cannot hold ? or #; parameters go in each call's query")
        self._calls = calls_by_kind(settings)
        roles = {role for calls in self._calls.values() for role in calls}
        self.has_inquiry, self.has_send = "inquiry" in roles, "send" in roles
        self.has_reversal = "reversal" in roles
        self.legal_reference = _pattern("legal_reference", settings.legal_reference or self.legal_reference)
        self.legal_key = _pattern("legal_key", settings.legal_key or self.legal_key)
        self._lookup_keys = {kind: lookup_keys(calls) for kind, calls in self._calls.items()}
        needed = [set(keys) for kind, keys in self._lookup_keys.items() if self._calls[kind]]
        self.lookup_keys = tuple(sorted(set.intersection(*needed))) if needed else ()
        self.account_lookup_keys = settings.account_lookup_keys
        self.shared_lookup_keys = settings.shared_lookup_keys + settings.account_lookup_keys
        self.new_attempts_lack = next(new_attempts_lack(self._calls, settings), None)

        steps = [step for calls in self._calls.values() for call in calls.values() for step in call.steps]
        self._authorization = fixed_authorization(settings, [step.builder for step in steps])
        self._tokens = oauth_tokens(settings.oauth, settings) if settings.oauth else None
        self.requests_per_operation = max((step.depth for step in steps), default=1) + bool(self._tokens)

        self._callbacks = callback_reader(settings)
        if self._callbacks and not self._callbacks.is_believed and not self.has_inquiry:
            raise ConfigurationError("callback: it can only set off an inquiry, and none is mapped")

    def lookup_keys_for(self, kind: Kind) -> tuple[str, ...]:
        return self._lookup_keys[kind]

    def inquire(self, transaction: TransactionFacts) -> Operation[Answer]:
        calls, given = self._calls[transaction.kind], Given(transaction)
        if (call := calls.get("inquiry")) is None:
            return _cannot_ask(f"no inquiry is mapped for a {transaction.kind}", "send" in calls)
        try:
            step, request = call.choose(given)
        except Missing as error:
            return _cannot_ask(str(error), call.may_replay)
        return (yield from step.run(request, given, partial(self._exchange, may_repeat=True)))

    def send(self, transaction: TransactionFacts, request: dict[str, Any]) -> Operation[Answer]:
        if (call := self._calls[transaction.kind].get("send")) is None:
            return no_answer(f"not sent: no send is mapped for a {transaction.kind}")
        answer = yield from self._move(call, Given(transaction, request))
        if answer.status in (Status.NOT_FOUND, Status.NOT_REVERSIBLE):
            return no_answer("the reply to a send is neither an approval nor a decline")
        return answer

    def reverse(self, transaction: TransactionFacts) -> Operation[Answer]:
        if (call := self._calls[transaction.kind].get("reversal")) is None:
            return Answer(Status.NOT_REVERSIBLE, reason=f"no reversal is mapped for a {transaction.kind}")
        return (yield from self._move(call, Given(transaction)))

    def read_decline(self, code: str | None, advice_code: str | None) -> Answer:
        calls = self._calls[Kind.CHARGE] or self._calls[Kind.TRANSFER]
        if call := calls.get("send") or calls.get("inquiry"):
            return call.steps[-1].reader.declined(code, advice_code=advice_code)
        return super().read_decline(code, advice_code)

    def read_callback(self, headers: Mapping[str, str], body: bytes) -> Callback:
        if self._callbacks is None:
            raise BadSignature
        return self._callbacks.read(headers, body)

    def _move(self, call: Call, given: Given) -> Operation[Answer]:
        step, request = call.choose(given)
        return step.run(request, given, partial(self._exchange, may_repeat=False))

    def _exchange(self, request: Request, *, may_repeat: bool) -> Operation[Reply | None]:
        if self._tokens is None:
            return (yield _authorized(request, self._authorization) if self._authorization else request)
        authorization, is_new = yield from self._tokens.get(self.token_store)
        if authorization is None:
            return None
        reply = yield _authorized(request, authorization)
        if reply.status == 401:
            self._tokens.forget(authorization)
            # A kept token may have been revoked early, which says nothing against our credentials.
            if may_repeat and not is_new:
                return (yield from self._exchange(request, may_repeat=False))
        return reply


def _cannot_ask(reason: str, may_replay: bool) -> Answer:
    """A replay pays if the first request never arrived, so it is left to the rules for resends."""
    return Answer(Status.NO_ANSWER, reason=reason, needs_replay=may_replay)


def _authorized(request: Request, authorization: str) -> Request:
    return Request(
        request.method, request.url, {**request.headers, "Authorization": authorization}, request.body
    )


def _pattern(key: str, pattern: str) -> str:
    try:
        return re.compile(pattern).pattern
    except re.error as error:
        raise ConfigurationError(f"{key}: not a regular expression ({error})") from None
