"""The routes under /_sandbox/, by which a test steers the provider and reads its books."""

from collections.abc import Mapping
from datetime import date
from typing import Any, cast, get_args
from urllib.parse import parse_qsl, unquote

import msgspec
from msgspec import Struct

from payments_worker.sandbox import replies
from payments_worker.sandbox.ledger import Ledger
from payments_worker.sandbox.options import Account, Incident, Name, SandboxError, Script, Seed, Target, parse
from payments_worker.sandbox.provider import Provider
from payments_worker.sandbox.replies import Response
from payments_worker.sandbox.settlement import settlement_csv

PREFIX = "/_sandbox/"


class _Finish(Struct, forbid_unknown_fields=True):
    decline: Name | None = None


class _SettlementQuery(Struct, forbid_unknown_fields=True, rename={"day": "date"}):
    day: date | None = None


def handle_control(
    provider: Provider, method: str, path: str, headers: Mapping[str, str], body: bytes, now: float
) -> Response:
    """As `Provider.handle`, but untouched by faults, latency and outages."""
    if not provider.admits(headers):
        return replies.UNAUTHORIZED
    provider.catch_up(now)
    route, _, query = path.removeprefix(PREFIX).partition("?")
    parts = [unquote(part) for part in route.split("/")]
    try:
        if parts[0] == "accounts" and len(parts) > 2:
            provider, parts = provider.account(parts[1]), parts[2:]
        if method == "GET":
            return _read(provider.ledger, parts, dict(parse_qsl(query)))
        return _change(provider, method, parts, body, now)
    except SandboxError as error:
        return replies.refusal(422, str(error))


def _read(ledger: Ledger, parts: list[str], query: dict[str, str]) -> Response:
    match parts:
        case ["health"]:
            return replies.json_reply(200, {"status": "ok"})
        case ["ledger"]:
            return replies.json_reply(200, {"statuses": ledger.statuses(), "movements": ledger.movements()})
        case ["calls"]:
            return replies.json_reply(200, {"calls": ledger.calls()})
        case ["transactions", transaction_id]:
            return replies.json_reply(200, _truth(ledger, transaction_id))
        case ["settlement.csv"]:
            report = settlement_csv(ledger, parse(_SettlementQuery, query).day)
            return Response(200, {"Content-Type": "text/csv; charset=utf-8"}, report.encode())
    return replies.NO_ROUTE


def _change(provider: Provider, method: str, parts: list[str], body: bytes, now: float) -> Response:
    match method, parts:
        case "PATCH", ["settings"]:
            provider.configure(parse(dict[str, Any], body))
        case "PATCH", ["faults"]:
            provider.set_faults(parse(dict[str, Any], body))
        case "POST", ["heal"]:
            provider.heal()
        case "POST", ["ledger"]:
            provider.seed(parse(list[Seed], body), now)
        case "PUT", ["transactions", transaction_id, "script"]:
            provider.script(transaction_id, parse(Script, body))
        case "POST", ["transactions", transaction_id, "finish"]:
            provider.finish(transaction_id, now, parse(_Finish, body or b"{}").decline)
        case "POST", ["transactions", transaction_id, "callback"]:
            provider.call_back(transaction_id, now)
        case "POST", ["transactions", transaction_id, incident] if incident in get_args(Incident):
            target = msgspec.structs.asdict(parse(Target, body or b"{}"))
            provider.befall(transaction_id, cast(Incident, incident), now, **target)
        case "PUT", ["accounts", name]:
            provider.open_account(name, **msgspec.structs.asdict(parse(Account, body)))
        case _:
            return replies.NO_ROUTE
    return replies.DONE


def _truth(ledger: Ledger, transaction_id: str) -> dict[str, object]:
    return {
        "transaction_id": transaction_id,
        "status": ledger.status(transaction_id),
        "standing": ledger.standing(transaction_id),
        **msgspec.structs.asdict(ledger.amounts(transaction_id)),
        "movements": ledger.movements(transaction_id),
        "calls": ledger.calls(transaction_id),
        "deliveries": ledger.deliveries(transaction_id),
    }
