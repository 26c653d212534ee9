"""What makes a mapping unable to work, or unsafe. Each problem is a key and its cause."""

from collections.abc import Collection, Iterator

from ...settings import ConfigurationError
from .mapping import ANY_STATUS, ReplyMapping
from .reading import STATUSES, ReplyKeys

Problems = Iterator[tuple[str, str]]


def check_reply(role: str, keys: ReplyKeys, steps: Collection[str] = ()) -> None:
    """`role` is inquiry, send, reversal or callback; `steps` are those that this reply may lead to."""
    mapping = keys.mapping
    for check in (_meanings(role, mapping, steps), _amounts(role, mapping), _errors(role, mapping)):
        for field, problem in check:
            raise ConfigurationError(f"{keys.key(field)}: {problem}")


def meanings_in(mapping: ReplyMapping) -> dict[str, str]:
    """All that a reply can be read as, under the key that says so."""
    meanings = {f"statuses.{word}": meaning for word, meaning in mapping.statuses.items()}
    for http_status, table in mapping.errors.items():
        meanings |= {f"errors.{http_status}.{word}": meaning for word, meaning in table.items()}
    return meanings | ({"absent": mapping.absent} if mapping.absent else {})


def _meanings(role: str, mapping: ReplyMapping, steps: Collection[str]) -> Problems:
    for field, meaning in meanings_in(mapping).items():
        if meaning not in STATUSES and meaning not in steps:
            yield field, f"write one of {', '.join(STATUSES)}, or the name of a step under then"
    if not mapping.status:
        yield "status", "missing; give the JMESPath of the provider's status"
    if not mapping.statuses:
        yield "statuses", 'missing; list the statuses that you are sure of, such as PAID = "SUCCESS"'
    if ANY_STATUS in mapping.statuses:
        yield "statuses", f'"{ANY_STATUS}" would make an answer of anything; list each status'
    if role == "reversal" and not (steps or {"REVERSED", "PROCESSING"} & {*mapping.statuses.values()}):
        yield "statuses", "no status means REVERSED, so a reversal could never be confirmed"
    if mapping.absent and role != "callback":
        if not mapping.select:
            yield "absent", "it needs select, the JMESPath of the list"
        if mapping.absent not in ("NOT_FOUND", "PROCESSING", *steps):
            yield "absent", "a missing row proves no outcome; write NOT_FOUND, PROCESSING or a step's name"


def _amounts(role: str, mapping: ReplyMapping) -> Problems:
    if (mapping.amount or mapping.paid or mapping.returned) and mapping.amount_unit is None:
        yield "amount_unit", 'missing; write "minor" if 49.90 comes as 4990, or else "major"'
    if mapping.amount_optional and not mapping.reference:
        yield "amount_optional", "it needs reference; without an amount, nothing else shows a success is ours"
    if "SUCCESS" in mapping.statuses.values() and role in ("inquiry", "send"):
        if not (mapping.amount or mapping.amount_optional):
            yield (
                "amount",
                "missing; a success counts only if its amount matches ours, unless amount_optional",
            )
        if mapping.amount and not mapping.currency:
            yield "currency", "missing; a success counts only if its amount and currency match ours"
    if mapping.undone and not mapping.movement_id:
        yield "undone", "it needs movement_id, to say which refund or return was undone"


def _errors(role: str, mapping: ReplyMapping) -> Problems:
    for http_status, table in mapping.errors.items():
        if not 400 <= http_status < 500 or http_status in (401, 429):
            yield "errors", f"HTTP {http_status} is never an answer here; only 4xx can be, but not 401 or 429"
        if table.get(ANY_STATUS, "PROCESSING") != "PROCESSING":
            yield (
                "errors",
                f'"{ANY_STATUS}" can only mean PROCESSING: any proxy can send a bare {http_status}',
            )
        if "SUCCESS" in table.values():
            yield "errors", f"HTTP {http_status} cannot mean SUCCESS"
        if role == "inquiry" and "FAILED" in table.values():
            yield (
                "errors",
                "a refused inquiry does not mean that the payment failed; move it to send.reply.errors",
            )
