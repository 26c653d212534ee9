"""The sandbox without I/O or a clock: calls go in with the time, and replies and callbacks come out."""

import hmac
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from urllib.parse import parse_qsl, unquote

import msgspec

from payments_worker.sandbox import incidents, replies
from payments_worker.sandbox.bank import DO_NOT_HONOUR, Bank
from payments_worker.sandbox.callbacks import Callback
from payments_worker.sandbox.ledger import Call, Delivery, leading, request_digest
from payments_worker.sandbox.options import (
    Account,
    CallKind,
    Faults,
    Incident,
    Listing,
    Reversal,
    SandboxError,
    Script,
    Seed,
    Send,
    Settings,
    Target,
    changed,
    parse,
)
from payments_worker.sandbox.replies import Response

_OUTAGE_FAULTS = {"error": "error", "hang": "never_received", "rate_limit": "rate_limited"}
_TURNED_AWAY = {
    "error": replies.UNAVAILABLE,
    "html": replies.PROXY_PAGE,
    "not_found": replies.NOT_FOUND,
    "refused": replies.NOT_REVERSIBLE,
}
_SPOILED = {"error_after": replies.INTERNAL_ERROR, "garbage": replies.GARBAGE, "reset": replies.silence(0)}
_FALSE_ANSWERS: dict[str, dict[str, object]] = {
    "processing": {"status": "PROCESSING", "code": None},
    "success": {"status": "SUCCESS", "code": "00", "returned_minor": 0},
    "failed": {"status": "FAILED", "code": DO_NOT_HONOUR},
    "reversed": {"status": "REVERSED", "code": "00"},
    "other_id": {"status": "SUCCESS", "code": "00", "transaction_id": "sandbox-someone-else"},
}


class Provider:
    """Speaks the reference protocol. Times are epoch seconds. Not thread-safe."""

    def __init__(
        self, settings: Settings | None = None, faults: Faults | None = None, account: str | None = None
    ) -> None:
        self._bank = Bank(settings or Settings(), faults or Faults(), account)
        self._accounts: dict[str, Provider] = {}
        self.ledger = self._bank.ledger

    @property
    def settings(self) -> Settings:
        return self._bank.settings

    def handle(self, method: str, path: str, headers: Mapping[str, str], body: bytes, now: float) -> Response:
        """Answers one call. `path` is as it was sent, still percent-encoded."""
        self.catch_up(now)
        for account in self._accounts.values():
            if account.admits(headers):
                return account.handle(method, path, headers, body, now)
        if not self.admits(headers):
            return replies.UNAUTHORIZED
        try:
            response = self._route(method, path, headers, body, now)
        except SandboxError as error:
            response = replies.refusal(400, str(error))
        return replies.delayed(response, self.settings.latency_seconds)

    def _route(self, method: str, path: str, headers: Mapping[str, str], body: bytes, now: float) -> Response:
        route, _, query = path.partition("?")
        match method, route.split("/"):
            case "GET", ["", "transactions"]:
                listing = parse(Listing, dict(parse_qsl(query)), strict=False)
                return self._carry(self._receive("", "list", now), partial(self._bank.list_page, listing))
            case "GET", ["", "transactions", encoded] if encoded:
                return self._inquiry(unquote(encoded), now)
            case "POST", ["", "transactions"]:
                return self._send(body, _header(headers, "idempotency-key"), now)
            case "POST", ["", "transactions", encoded, "reversal"] if encoded:
                named = parse(Reversal, body or b"{}").provider_reference
                call = self._receive(unquote(encoded), "reversal", now)
                return self._carry(call, partial(self._bank.reverse, call.transaction_id, named))
        return replies.NO_ROUTE

    def open_account(self, name: str, **keys: object) -> "Provider":
        """An account with books of its own, for calls with its `api_key`. An open one gets the new keys."""
        own = msgspec.structs.asdict(parse(Account, keys))
        if name in self._accounts:
            self._accounts[name].configure(own)
        else:
            self._accounts[name] = Provider(changed(self.settings, own), self._bank.fate.faults, name)
        return self._accounts[name]

    def account(self, name: str) -> "Provider":
        if name not in self._accounts:
            raise SandboxError(f"there is no account {name!r}: open it first")
        return self._accounts[name]

    def _banks(self) -> list[Bank]:
        return [self._bank, *(account._bank for account in self._accounts.values())]

    def admits(self, headers: Mapping[str, str]) -> bool:
        if self.settings.api_key is None:
            return True
        given = (_header(headers, "authorization") or "").encode(errors="replace")
        return hmac.compare_digest(given, f"Bearer {self.settings.api_key}".encode())

    def catch_up(self, now: float) -> None:
        """Brings the ledger up to `now`: late requests land, and processing ends."""
        for bank in self._banks():
            bank.catch_up(now)

    def advance(self, now: float) -> list[Callback]:
        """Catches up, and hands over the callbacks due. Pass each one's result to `callback_answered`."""
        self.catch_up(now)
        return [callback for bank in self._banks() for callback in bank.outbox.take_due(bank.settings, now)]

    def next_due(self) -> float | None:
        """When `advance` next has something to do."""
        times = (queue.next_due() for bank in self._banks() for queue in (bank.later, bank.outbox))
        return min((time for time in times if time is not None), default=None)

    def callback_answered(self, callback: Callback, reply_status: int | None, now: float) -> None:
        bank = self._accounts.get(callback.account or "", self)._bank
        bank.ledger.add_delivery(Delivery(callback.transaction_id, callback.status, now, reply_status))
        if reply_status is None or not 200 <= reply_status < 300:
            bank.outbox.retry(callback, bank.settings, now)

    def configure(self, changes: Mapping[str, object]) -> None:
        self._bank.settings = changed(self.settings, changes)
        self._bank.fate.seed = self.settings.seed
        for account in self._accounts.values():
            account.configure({key: changes[key] for key in changes if key not in Account.__struct_fields__})

    def set_faults(self, changes: Mapping[str, object]) -> None:
        for bank in self._banks():
            bank.fate.faults = changed(bank.fate.faults, changes)

    def heal(self) -> None:
        """Ends the outage, the blindness and all random faults. Scripts, and what is under way, remain."""
        self.configure({"outage": None, "lookup_blind": False})
        self.set_faults(msgspec.structs.asdict(Faults()))

    def script(self, transaction_id: str, script: Script) -> None:
        """Replaces the transaction's script, and exempts it from random faults."""
        # Checked again, because a mistyped fault in a hand-built Script would pass for "ok".
        self._bank.fate.set_script(transaction_id, changed(script, {}))

    def seed(self, seeds: Iterable[Seed], now: float) -> None:
        """Enters requests as if they had arrived, keys included. No call is recorded."""
        self.catch_up(now)
        for seed in seeds:
            if seed.script:
                self.script(seed.transaction_id, seed.script)
            arrive = partial(self._bank.send, seed, seed.idempotency_key or seed.transaction_id, 0)
            self._bank.later.add(now if seed.at is None else seed.at, arrive)
        self.catch_up(now)

    def finish(self, transaction_id: str, now: float, decline: str | None = None) -> None:
        """Approves a transaction that is PROCESSING, or declines it with a code."""
        self.catch_up(now)
        running = [each for each in self.ledger.executions(transaction_id) if each.status == "PROCESSING"]
        if not running:
            raise SandboxError(f"{transaction_id!r} is {self.ledger.status(transaction_id)}, not PROCESSING")
        for execution in running:
            self._bank.finish(execution, decline, None, now)

    def befall(self, transaction_id: str, incident: Incident, now: float, **target: object) -> None:
        """Changes a success behind the gateway's back. The keywords are the fields of `Target`."""
        self.catch_up(now)
        incidents.befall(self._bank, transaction_id, incident, parse(Target, target), now)

    def call_back(self, transaction_id: str, now: float) -> None:
        """Makes a callback about each execution as it is now, whatever the script says."""
        self.catch_up(now)
        executions = self.ledger.executions(transaction_id)
        if not executions:
            raise SandboxError(f"{transaction_id!r} is not in the ledger: seed or send it first")
        if not self.settings.callback_url:
            raise SandboxError("there is no callback_url: configure one first")
        for execution in executions:
            self._bank.outbox.add(execution, now)

    def _inquiry(self, transaction_id: str, now: float) -> Response:
        call = self._receive(transaction_id, "inquiry", now)
        if not self.settings.inquiry:
            return replies.NO_ROUTE
        if answer := _FALSE_ANSWERS.get(call.fault):
            execution = leading(self.ledger.executions(transaction_id))
            truth: dict[str, object] = {"transaction_id": transaction_id}
            truth |= replies.describe(execution) if execution else {}
            if execution and call.fault == "reversed":
                truth["returned_minor"] = execution.paid_minor or execution.amount_minor
            return replies.json_reply(200, {**truth, **answer})
        return self._carry(call, partial(self._bank.look_up, transaction_id))

    def _send(self, body: bytes, key: str | None, now: float) -> Response:
        order = parse(Send, body)
        digest = None if order.request is None else request_digest(order.request)
        call = self._receive(order.transaction_id, "send", now, key, digest)
        return self._carry(call, partial(self._bank.send, order, key, self._slowness(call)))

    def _receive(
        self,
        transaction_id: str,
        kind: CallKind,
        now: float,
        key: str | None = None,
        digest: str | None = None,
    ) -> Call:
        # An outage spends no step of a script.
        outage = self.settings.outage
        fault = _OUTAGE_FAULTS[outage] if outage else self._bank.fate.next_fault(transaction_id, kind)
        call = Call(transaction_id, kind, now, fault, key, digest)
        self.ledger.add_call(call)
        return call

    def _carry(self, call: Call, act: Callable[[float], Response]) -> Response:
        """The network: decides whether and when `act` happens, and what the caller hears of it."""
        hang = replies.silence(self.settings.hang_seconds)
        match call.fault:
            case "never_received":
                return hang
            case "lands_late":
                self._bank.later.add(
                    call.at + self._bank.fate.seconds(call.transaction_id, "late_seconds"), act
                )
                return hang
            case "rate_limited":
                return replies.rate_limited(self.settings.retry_after_seconds)
            case fault if fault in _TURNED_AWAY:
                return _TURNED_AWAY[fault]
        response = act(call.at)
        if call.fault == "reply_lost":
            return hang
        return _SPOILED.get(call.fault) or replies.delayed(response, self._slowness(call))

    def _slowness(self, call: Call) -> float:
        return self._bank.fate.seconds(call.transaction_id, "slow_seconds") if call.fault == "slow" else 0


def _header(headers: Mapping[str, str], name: str) -> str | None:
    return next((value for given, value in headers.items() if given.lower() == name), None)
