"""The API, in memory. It refuses what the real one refuses, but asks no provider and moves no money."""

import json
import threading
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta, timezone
from typing import Any
from urllib.parse import parse_qsl, unquote

from payments_worker.client import fields
from payments_worker.client.errors import ApiError, Conflict, InvalidRequest, NotFound, Unavailable
from payments_worker.client.provider_call import PROVIDER_TIMEOUT_SECONDS
from payments_worker.client.wire import Json, Request, given, to_json
from payments_worker.testing.events import NEXT_ACTIONS, amounts, new_event

_EVENTS = {"TIMEOUT": "checking", "SUCCESS": "succeeded", "FAILED": "failed", "REVERSED": "reversed"}
_OPEN = ("PENDING", "TIMEOUT", "PROCESSING")
_TIMEOUTS = dict(zip(("connect_seconds", "read_seconds"), PROVIDER_TIMEOUT_SECONDS, strict=True))
_IDENTITY = ("amount_minor", "currency", "provider", "kind")
_IN_EVENTS = (
    "transaction_id",
    "payment_id",
    "state",
    *_IDENTITY,
    "paid_minor",
    "returned_minor",
    "code",
    "merchant_id",
    "order_id",
    "metadata",
)


class FakeServer:
    def __init__(self, providers: Iterable[str] = ()) -> None:
        # While true, every call raises `Unavailable`.
        self.down = False
        # What was accepted, in order.
        self.reports: list[Json] = []
        self.answers: list[Json] = []
        self.events: list[Json] = []
        self._providers = list(providers)
        self._transactions: dict[str, Json] = {}
        self._foretold: dict[str, Json] = {}
        self._opened: dict[tuple[str, str], Json] = {}
        self._cancelled: set[str] = set()
        self._lock = threading.RLock()

    def resolve(self, transaction_id: str, state: str, **found: Any) -> None:
        """Say what payments-worker finds. Said before the report, it is found as soon as that comes."""
        if state not in ("SUCCESS", "FAILED", "REVERSED"):
            raise ValueError("state must be SUCCESS, FAILED or REVERSED")
        with self._lock:
            if transaction_id in self._transactions:
                self._change(self._transactions[transaction_id], found | {"state": state})
            else:
                self._foretold[transaction_id] = found | {"state": state}

    def handle(self, request: Request) -> Json:
        if self.down:
            raise Unavailable("payments-worker could not be reached: the fake server is down")
        with self._lock:
            reply: Json = json.loads(to_json(self._route(request)))
            return reply

    def _route(self, request: Request) -> Json:
        path, _, query = request.path.partition("?")
        body = json.loads(request.body or "null")
        match [unquote(each) for each in path.split("/")[2:]]:
            case ["timeouts"]:
                return self._report(body)
            case ["timeouts", "batch"]:
                return _each(self._report, body)
            case ["answers"]:
                return _each(self._answer, body)
            case ["evidence"]:
                return self._evidence(body)
            case ["transactions", name] if name in self._transactions:
                return self._transactions[name]
            case ["payments", name] if self._attempts(name) or name in self._cancelled:
                return self._payment(name)
            case ["payments", name, "attempts"]:
                return self._open_attempt(name, body, request.headers["Idempotency-Key"])
            case ["payments", name, "cancel"]:
                self._cancelled.add(name)
                return self._payment(name)
            case ["events"]:
                asked = dict(parse_qsl(query))
                after = int(asked.get("after", 0))
                page = self.events[after : after + int(asked["limit"])]
                return {"events": page, "next": str(after + len(page))}
            case ["routing"]:
                route = {"health": 1.0, "share": 1 / (len(self._providers) or 1), "timeouts": _TIMEOUTS}
                return {"providers": dict.fromkeys(self._providers, route)}
            case ["call-counts"]:
                self._check_providers(body)
                return dict(body)
        raise NotFound(f"there is nothing at {path}", 404)

    def _report(self, report: Json) -> Json:
        required = ("transaction_id", "provider", "amount_minor", "currency", "timeout_type", "sent_at")
        fields.check(report, fields.REPORT, *required)
        self._check_providers(report)
        if fields.read_time(report["sent_at"]) > datetime.now(timezone.utc) + timedelta(days=1):
            raise InvalidRequest("sent_at: is more than a day in the future", 422)
        told = _transaction(report)
        known = self._transactions.setdefault(told["transaction_id"], told)
        for name in (*_IDENTITY, *({"payment_id"} & report.keys())):
            if known[name] != told[name]:
                raise Conflict(f"{known['transaction_id']} is already recorded with another {name}", 409)
        is_new = known is told or not known["timeout_type"]
        if is_new:
            self.reports.append(report)
            known["timeout_type"] = told["timeout_type"]
        if known["state"] == "PENDING":
            self._change(known, {"state": "TIMEOUT"})
        result = {name: known[name] for name in ("transaction_id", "payment_id", "state")}
        self._learn(known, None)
        return result | {"status": 202 if is_new else 200}

    def _answer(self, told: Json) -> Json:
        self._check_providers(told)
        self.answers.append(told)
        attempt = _transaction(told)
        if told.get("opens_payment") or self._attempts(attempt["payment_id"]):
            self._learn(self._transactions.setdefault(attempt["transaction_id"], attempt), told.get("answer"))
        return {"transaction_id": attempt["transaction_id"], "status": 202}

    def _evidence(self, body: Json) -> Json:
        evidence = fields.only(body, fields.EVIDENCE)
        fields.check(evidence, fields.EVIDENCE, "transaction_id", "provider", "status")
        self._check_providers(evidence)
        name = str(evidence["transaction_id"])
        result = {"transaction_id": name, "applied": False, "state": None, "payment_state": None}
        if known := self._transactions.get(name):
            self._learn(known, evidence)
            payment_state = self._payment(known["payment_id"])["state"]
            result |= {"applied": True, "state": known["state"], "payment_state": payment_state}
        return result

    def _open_attempt(self, payment_id: str, asked: Json, key: str) -> Json:
        fields.check(asked, fields.ATTEMPT, "amount_minor", "currency", "method_fingerprint")
        self._check_providers(asked)
        attempt, earlier = self._opened.get((payment_id, key)), self._attempts(payment_id)
        if attempt is None or attempt["state"] != "PENDING":
            name = f"{payment_id}:{len(earlier) + 1}"
            names = {"transaction_id": name, "idempotency_key": name, "payment_id": payment_id}
            new = _transaction({"provider": (self._providers or ["van_a"])[0]} | asked | names)
            payment = self._payment(payment_id)
            differs = any(
                each[part] != new[part] for each in earlier for part in ("amount_minor", "currency")
            )
            if attempt or differs or payment["state"] != "open":
                problem = {part: payment[part] for part in ("state", "next_action")}
                raise Conflict(f"no attempt may be sent; the payment is {payment['state']}", 409, problem)
            attempt = self._transactions[name] = self._opened[payment_id, key] = new
            attempt["attempt"] = len(earlier) + 1
        shown = ("transaction_id", "idempotency_key", "provider", "payment_id", "attempt", "state")
        return {name: attempt[name] for name in shown} | {"timeouts": _TIMEOUTS}

    def _learn(self, known: Json, answer: Json | None) -> None:
        if answer and answer["status"] not in ("NOT_FOUND", "RETURNED"):
            if known["state"] in _OPEN or answer["status"] == "REVERSED":
                said = {name: answer.get(name) for name in ("code", "provider_reference")}
                self._change(known, given(said) | {"state": answer["status"]})
        elif found := self._foretold.pop(known["transaction_id"], None):
            self._change(known, found)

    def _change(self, known: Json, news: Json) -> None:
        before = known["state"]
        known |= amounts(news["state"], known["amount_minor"]) | news
        if known["state"] != before and known["state"] in _EVENTS:
            data = given({name: known[name] for name in _IN_EVENTS})
            data["payment_state"] = self._payment(known["payment_id"])["state"]
            sequence = 1 + sum(each["data"]["payment_id"] == known["payment_id"] for each in self.events)
            self.events.append(new_event(f"transaction.{_EVENTS[known['state']]}", sequence, data))

    def _attempts(self, payment_id: str) -> list[Json]:
        return [each for each in self._transactions.values() if each["payment_id"] == payment_id]

    def _payment(self, payment_id: str) -> Json:
        attempts = self._attempts(payment_id)
        states = {each["state"] for each in attempts}
        ranked = {
            "authorised": "SUCCESS" in states,
            "cancelled": payment_id in self._cancelled,
            "blocked": states & {"TIMEOUT", "PROCESSING"},
            "attempting": "PENDING" in states,
            "failed": "REVERSED" in states,
        }
        state = next((name for name, holds in ranked.items() if holds), "open")
        payment = {"payment_id": payment_id, "state": state, "next_action": NEXT_ACTIONS[state]}
        return payment | {"transactions": attempts}

    def _check_providers(self, told: Json) -> None:
        for name in (told.get("provider"), *(told.get("alternate_requests") or ())):
            if self._providers and name is not None and name not in self._providers:
                raise InvalidRequest(f"provider: {name} is not a configured provider", 422)


def _transaction(told: Json) -> Json:
    hidden = ("request", "alternate_requests")
    shown = {name: told.get(name) for name in fields.REPORT if name not in hidden}
    return shown | {
        "transaction_id": str(told["transaction_id"]),
        "payment_id": str(told.get("payment_id", told["transaction_id"])),
        "currency": told["currency"].upper(),
        "kind": told.get("kind", "charge"),
        "state": "PENDING",
        "paid_minor": 0,
        "returned_minor": 0,
        "contested": False,
        "code": None,
        "reversal_reason": None,
    }


def _each(take: Callable[[Json], Json], items: list[Json]) -> Json:
    results = []
    for item in items:
        try:
            results.append(take(item))
        except ApiError as error:
            name = item.get("transaction_id")
            results.append({"transaction_id": name, "status": error.status, "detail": str(error)})
    return {"results": results}
