"""The one write: everything that a batch of decisions changes, in one database transaction."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any

from msgspec import Struct, structs
from sqlalchemy import exc

from ..domain.cases import CaseClosing, NewCase
from ..domain.decision import ControlAnswer, ControlRank, Decision, HistoryEntry, Lookup
from ..domain.events import Event
from ..domain.evidence import Evidence
from ..domain.machines import Hold
from ..domain.model import Kind, Payment, PaymentState, Queue, State, Transaction
from ..domain.monitoring.tally import Tally
from ..domain.policy import Method
from ..domain.work import work_of
from . import cases, holds, inbox, measures
from .database import BY_INDEX, Database, to_json
from .events import HOLD_FEED
from .payments import FORMAT, METHOD_COUNT

# The transactions whose work was taken up, and so must be written even if it stays the same.
# Each has the lease that is given back, if there was one.
Leases = Mapping[str, datetime | None]


class Stale(Exception):
    """Another writer came first, and nothing was written. With no ids, any payment may be the one."""

    def __init__(self, payment_ids: list[str]) -> None:
        self.payment_ids = payment_ids


class _PaymentRow(Struct, gc=False):
    id: str
    version: int
    state: PaymentState
    last_sequence: int
    cancelled_at: datetime | None


class WorkRow(Struct, omit_defaults=True, gc=False):
    transaction_id: str
    payment_id: str
    provider: str
    queue: Queue
    due_at: datetime | None
    review_at: datetime | None
    reported_at: datetime
    state: State
    # The lease that this writer holds, and now gives back.
    leased_until: datetime | None
    hold: Hold | None = None
    held_since: datetime | None = None
    account: str | None = None
    kind: Kind | None = None


class Batch:
    """Rows to write."""

    def __init__(self, *, push_events: bool) -> None:
        self._push_events = push_events
        self.methods: list[dict[str, object]] = []
        self.payments: list[_PaymentRow] = []
        self.moves: list[dict[str, object]] = []
        self.new_transactions: list[Transaction] = []
        self.cancelled: list[str] = []
        self.changed_transactions: list[Transaction] = []
        self.finished_work: list[str] = []
        self.work: list[WorkRow] = []
        self.history: list[HistoryEntry] = []
        self.closed_cases: list[CaseClosing] = []
        self.opened_cases: list[NewCase] = []
        self.applied_inbox: list[int] = []
        self.deliveries: list[dict[str, object]] = []
        self.events: list[Event] = []
        self.for_charges: list[Evidence] = []
        self.controls: dict[tuple[Lookup, ControlRank], str] = {}
        self.control_answers: list[ControlAnswer] = []
        self.tally = Tally()
        # Counted already, under the payments that they leave.
        self._moved: dict[str, Transaction] = {}

    @property
    def has_rival_attempts(self) -> bool:
        """Two attempts on one method, each of which was allowed without counting the other."""
        return len({(each["merchant"], each["fingerprint"]) for each in self.methods}) < len(self.methods)

    def statements(self) -> list[tuple[str, str, Sequence[object]]]:
        """Each with its parameter's name and rows, in the order of their locks: payments first, by id."""
        controls = [(*lookup, rank, control) for (lookup, rank), control in self.controls.items()]
        return [
            (_GUARD_METHODS, "methods", self.methods),
            (_GUARD_PAYMENTS, "payments", self.payments),
            (_MOVE, "moves", self.moves),
            (_ADD_TRANSACTIONS, "new_transactions", self.new_transactions),
            (_WAKE_INBOX, "cancelled", self.cancelled),
            (_CHANGE_TRANSACTIONS, "changed_transactions", self.changed_transactions),
            (_FINISH_WORK, "finished_work", self.finished_work),
            (_PLAN_WORK, "work", self.work),
            (_ADD_HISTORY, "history", self.history),
            (cases.CLOSE, "closed_cases", self.closed_cases),
            (cases.OPEN, "opened_cases", self.opened_cases),
            (_EMPTY_INBOX, "applied_inbox", self.applied_inbox),
            (inbox.ADD_FOR_CHARGES, "for_charges", self.for_charges),
            (holds.ADD_CONTROLS, "controls", controls),
            (holds.RECORD_ANSWERS, "control_answers", self.control_answers),
            (_PLAN_DELIVERIES, "deliveries", self.deliveries),
            (measures.ADD, "counts", self.tally.counts()),
            # Last, so that the feed is held for as short a time as can be.
            (_ADD_EVENTS, "events", self.events),
        ]

    def add(self, before: Payment, decision: Decision, leases: Leases) -> None:
        """Payments must come in order of id."""
        after = decision.payment
        if not leases and not decision.history and after == before:
            return
        self.payments.append(
            _PaymentRow(after.id, before.version + 1, after.state, after.last_sequence, after.cancelled_at)
        )
        if after.cancelled_at != before.cancelled_at:
            self.cancelled.append(after.id)
        known = before.transactions
        for index, transaction in enumerate(after.transactions):
            self._add_transaction(known[index] if index < len(known) else None, transaction, leases)
        self.history += decision.history
        self.events += decision.events
        self.closed_cases += decision.cases_closed
        self.opened_cases += decision.cases_opened
        self.for_charges += decision.for_charges
        self.controls |= decision.controls
        self.control_answers += decision.control_answers
        if self._push_events and after.last_sequence > before.last_sequence:
            self.deliveries.append(
                {"id": after.id, "first": before.last_sequence + 1, "last": after.last_sequence}
            )

    def move(self, alone: Payment, payment_id: str) -> None:
        """Empty a payment that is only its transaction, which the decision adds to the other payment."""
        self.moves.append({"id": alone.id, "version": alone.version, "target": payment_id})
        self._moved.update((each.id, each) for each in alone.transactions)

    def guard_method(self, payment_id: str, method: Method, transactions_seen: int) -> None:
        self.methods.append(
            {"id": payment_id, "merchant": method[0], "fingerprint": method[1], "seen": transactions_seen}
        )

    def _add_transaction(self, before: Transaction | None, after: Transaction, leases: Leases) -> None:
        lease = leases.get(after.id)
        if before is None:
            self.new_transactions.append(after)
            self.tally.transaction(self._moved.get(after.id), after)
        elif before != after:
            self.changed_transactions.append(after)
            self.tally.transaction(before, after)
        work = work_of(after)
        if after.id not in leases and work == (before and work_of(before)):
            return
        if work:
            self.work.append(
                WorkRow(after.id, after.payment_id, after.provider, *work[:-1], lease, *work.held or ())
            )
        else:
            self.finished_work.append(after.id)


def _names(row: type[Struct], prefix: str = "", *, without: tuple[str, ...] = ()) -> str:
    return ", ".join(prefix + each.name for each in structs.fields(row) if each.name not in without)


_FIXED = ("id", "payment_id", "attempt", "provider", "kind", "amount_minor", "currency", "origin")

# Attempts on one method by different payments take turns, so that together they keep its limits.
_GUARD_METHODS = f"""
    SELECT pg_advisory_xact_lock(28792, hashtext(fingerprint)) FROM (
        SELECT fingerprint FROM json_to_recordset(:methods) AS given(fingerprint text) ORDER BY 1) sorted;
    SELECT payments_worker.refuse_stale(array_agg(id))
    FROM json_to_recordset(:methods) AS given(id text, merchant text, fingerprint text, seen integer)
    WHERE seen <> {METHOD_COUNT}"""

# The guard that keeps results right when every Redis lock has vanished.
_GUARD_PAYMENTS = f"""
    SET LOCAL payments_worker.format = {FORMAT};
    WITH given AS (
        SELECT {_names(_PaymentRow)} FROM json_populate_recordset(NULL::payments_worker.payments, :payments)
    ), written AS (
        INSERT INTO payments_worker.payments AS stored ({_names(_PaymentRow)}, format)
        SELECT {_names(_PaymentRow)}, {FORMAT} FROM given
        ON CONFLICT (id) DO UPDATE SET version = excluded.version, state = excluded.state,
            last_sequence = excluded.last_sequence, cancelled_at = excluded.cancelled_at, format = {FORMAT}
        WHERE stored.version = excluded.version - 1
        RETURNING id, version > 1 AND xmax = 0 AS was_pruned
    )
    SELECT payments_worker.refuse_stale(
        ARRAY(SELECT id FROM given EXCEPT SELECT id FROM written WHERE NOT was_pruned))"""

# The emptied payment stays, for the events that were told under its id. History is only ever added to.
_MOVE = f"""
    WITH given AS (
        SELECT id, version, target FROM json_to_recordset(:moves) AS given(id text, version int, target text)
    ), emptied AS (
        UPDATE payments_worker.payments stored SET version = stored.version + 1, state = 'open'
        FROM given WHERE stored.id = given.id AND stored.version = given.version RETURNING stored.id
    ),
    transactions AS (DELETE FROM payments_worker.transactions WHERE id IN (SELECT id FROM emptied)),
    work AS (DELETE FROM payments_worker.work WHERE transaction_id IN (SELECT id FROM emptied)),
    cases AS ({cases.MOVE}),
    history AS (
        INSERT INTO payments_worker.history ({_names(HistoryEntry)})
        SELECT target, {_names(HistoryEntry, without=("payment_id",))}
        FROM given JOIN payments_worker.history told ON payment_id = given.id ORDER BY told.id
    )
    SELECT payments_worker.refuse_stale(ARRAY(SELECT id FROM given EXCEPT SELECT id FROM emptied))"""

# Evidence that came before its transaction is made due, in case this process dies before applying it.
_ADD_TRANSACTIONS = f"""
    WITH added AS (
        INSERT INTO payments_worker.transactions ({_names(Transaction)}) SELECT {_names(Transaction)}
        FROM json_populate_recordset(NULL::payments_worker.transactions, :new_transactions)
        RETURNING id, payment_id
    )
    UPDATE payments_worker.inbox SET retry_at = :now WHERE retry_at IS NULL AND id IN (
        SELECT id FROM payments_worker.inbox WHERE transaction_id = ANY(ARRAY(SELECT id FROM added))
        UNION ALL
        SELECT id FROM payments_worker.inbox WHERE payment_id = ANY(ARRAY(SELECT payment_id FROM added)))"""

# Likewise for a payment that a cancel has made known.
_WAKE_INBOX = """
    UPDATE payments_worker.inbox SET retry_at = :now
    WHERE retry_at IS NULL AND payment_id = ANY(ARRAY(SELECT json_array_elements_text(:cancelled)))"""

# By the index that the reading has just used, whose pages are in memory.
_CHANGE_TRANSACTIONS = f"""
    UPDATE payments_worker.transactions stored
    SET ({_names(Transaction, without=_FIXED)}) = ({_names(Transaction, "given.", without=_FIXED)})
    FROM json_populate_recordset(NULL::payments_worker.transactions, :changed_transactions) given
    WHERE stored.payment_id = given.payment_id AND stored.attempt = given.attempt"""

_FINISH_WORK = """
    DELETE FROM payments_worker.work
    WHERE transaction_id = ANY(ARRAY(SELECT json_array_elements_text(:finished_work)))"""

# A lease is given back only by its holder.
_PLANNED = ("transaction_id", "payment_id", "provider", "leased_until")
_PLAN_WORK = f"""
    INSERT INTO payments_worker.work AS stored ({_names(WorkRow)})
    SELECT {_names(WorkRow)} FROM json_populate_recordset(NULL::payments_worker.work, :work)
    ON CONFLICT (transaction_id) DO UPDATE
    SET leased_until = nullif(stored.leased_until, excluded.leased_until),
        ({_names(WorkRow, without=_PLANNED)}) = ({_names(WorkRow, "excluded.", without=_PLANNED)})"""

_ADD_HISTORY = f"""
    INSERT INTO payments_worker.history ({_names(HistoryEntry)})
    SELECT {_names(HistoryEntry)} FROM json_populate_recordset(NULL::payments_worker.history, :history)"""

_EMPTY_INBOX = """
    DELETE FROM payments_worker.inbox
    WHERE id = ANY(ARRAY(SELECT CAST(json_array_elements_text(:applied_inbox) AS bigint)))"""

_PLAN_DELIVERIES = """
    INSERT INTO payments_worker.deliveries (payment_id, next_sequence, last_sequence, due_at)
    SELECT id, first, last, :now FROM json_to_recordset(:deliveries) AS given(id text, first int, last int)
    ON CONFLICT (payment_id) DO UPDATE SET last_sequence = excluded.last_sequence"""

_ADD_EVENTS = f"""
    {HOLD_FEED};
    INSERT INTO payments_worker.events ({_names(Event)})
    SELECT {_names(Event)} FROM json_populate_recordset(NULL::payments_worker.events, :events)"""


def write(database: Database, batch: Batch, now: datetime) -> None:
    parts = [(sql, name, rows) for sql, name, rows in batch.statements() if rows]
    if not parts:
        return
    parameters: dict[str, Any] = {name: to_json(rows) for _, name, rows in parts}
    try:
        database.run(_script(*(sql for sql, _, _ in parts)), now=now, **parameters)
    except exc.DBAPIError as error:
        # Never keep `diag` in a variable: the collector cannot see through it, so this frame and its whole
        # batch would stay in memory for good.
        cause: Any = error.orig
        if cause.pgcode == "PW409":
            raise Stale(json.loads(cause.diag.message_detail)) from None
        if cause.diag.constraint_name == "transactions_pkey":
            # The same transaction id arrived under another payment at the same moment.
            raise Stale([]) from None
        raise


@lru_cache(maxsize=512)
def _script(*statements: str) -> str:
    return BY_INDEX + ";".join(statements)
