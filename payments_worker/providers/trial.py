"""One inquiry, with everything that was said written down for a person and the secrets hidden."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import quote, quote_plus

from pydantic import SecretStr

from ..domain.evidence import Answer
from ..transport.drivers import open_transport, run
from ..transport.messages import Operation, Request
from .adapter import Adapter
from .facts import TransactionFacts
from .replies import guarded

HIDDEN = "[hidden]"
_SHOWN_LENGTH_MAX = 20_000
_REPLY_HEADERS = ("content-type", "retry-after", "location")

# Secrets that the settings do not hold: tokens that the provider grants, and keys written into a template.
_SECRET_NAME = (
    r"[\w.-]{0,40}?(?:authorization|cookie|token|secret|password|signature|api[_-]?key)[\w.-]{0,40}"
)
_SECRET_VALUES = (
    re.compile(rf'("{_SECRET_NAME}"\s*:\s*")(?:[^"\\]|\\.)*', re.IGNORECASE),
    re.compile(rf"((?:^|[?&]){_SECRET_NAME}=)[^&]*", re.IGNORECASE),
    re.compile(r"(://)[^/@\s]+(?=@)"),
)


@dataclass
class Message:
    line: str
    headers: dict[str, str]
    body: str


@dataclass
class Exchange:
    request: Message
    reply: Message | None = None


def try_inquiry(adapter: Adapter, transaction: TransactionFacts) -> tuple[list[Exchange], Answer]:
    settings = adapter.settings
    connect, read = settings.connect_timeout.total_seconds(), settings.read_timeout.total_seconds()
    recorder = _Recorder(adapter)
    operation = recorder.record(guarded(adapter.inquire(transaction)))
    with closing(open_transport(settings)) as transport:
        answer = run(transport, operation, connect, read, (connect + read) * adapter.requests_per_operation)
    return recorder.exchanges, answer


class _Recorder:
    def __init__(self, adapter: Adapter) -> None:
        self.exchanges: list[Exchange] = []
        self._secrets = set(_secrets_in(adapter.settings.model_dump()))

    def record(self, operation: Operation[Answer]) -> Operation[Answer]:
        try:
            step = next(operation)
            while True:
                # What a blocking adapter says and hears does not pass through us.
                exchange = self._begin(step) if isinstance(step, Request) else None
                try:
                    reply = yield step
                except Exception as error:
                    step = operation.throw(error)
                    continue
                if exchange:
                    headers = {name: reply.headers[name] for name in _REPLY_HEADERS if name in reply.headers}
                    exchange.reply = self._message(f"HTTP {reply.status}", headers, reply.body)
                step = operation.send(reply)
        except StopIteration as stop:
            answer: Answer = stop.value
            return answer

    def _begin(self, request: Request) -> Exchange:
        # An error reply may quote the credential back, in the encoded form that only the header has.
        self._secrets |= {
            value.rpartition(" ")[2] for name, value in request.headers.items() if _is_secret(name)
        }
        exchange = Exchange(self._message(f"{request.method} {request.url}", request.headers, request.body))
        self.exchanges.append(exchange)
        return exchange

    def _message(self, line: str, headers: Mapping[str, str], body: bytes | None) -> Message:
        shown = {name: HIDDEN if _is_secret(name) else self._hide(value) for name, value in headers.items()}
        return Message(self._hide(line), shown, self._hide((body or b"").decode(errors="replace")))

    def _hide(self, text: str) -> str:
        spellings = {spelling for secret in self._secrets if secret for spelling in _spellings(secret)}
        for spelling in sorted(spellings, key=len, reverse=True):
            text = text.replace(spelling, HIDDEN)
        shown = text[:_SHOWN_LENGTH_MAX]
        for pattern in _SECRET_VALUES:
            shown = pattern.sub(rf"\g<1>{HIDDEN}", shown)
        return shown if len(text) <= _SHOWN_LENGTH_MAX else f"{shown}[cut short]"


def _is_secret(header: str) -> bool:
    return bool(re.fullmatch(_SECRET_NAME, header, re.IGNORECASE))


def _spellings(secret: str) -> Iterator[str]:
    for text in (secret, json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]):
        yield from (text, quote(text, safe=""), quote_plus(text))


def _secrets_in(value: object) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _secrets_in(item)
