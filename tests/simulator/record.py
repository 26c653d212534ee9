"""All that is known of one payment when an episode ends: its story, the ledgers, and our tables."""

from collections import defaultdict, namedtuple

from payments_worker.store import payments

from .sorts import SORTS

OPEN = ("PENDING", "TIMEOUT", "PROCESSING")
OURS = ("compensation", "renewal")
SENDS = ("send", "resend")
# The cases that tell a person not to trust the record, and that money may stand twice.
DOUBTS = {
    "focused",
    "recheck_unanswered",
    "send_unrecorded",
    "amount_mismatch",
    "failed_after_success",
    "contested",
    "movement_undone",
}
UNDONE_REVERSALS = {
    "duplicate",
    "paid_twice",
    "reversal_impossible",
    "reversal_refused",
    "reversal_unconfirmed",
}

Line = namedtuple("Line", "transaction_id at action source state previous_state status reason actor began_at")
Event = namedtuple(
    "Event",
    "transaction_id at sequence type state payment_state source code decline_class paid_minor returned_minor "
    "reversal_reason",
)
Case = namedtuple("Case", "transaction_id reason is_open at")
# A check yields this, in place of a violation, for one of the stated risks.
Excused = namedtuple("Excused", "cause")

_HISTORY = """SELECT payment_id, transaction_id, extract(epoch FROM at)::float, action, source, state,
    previous_state, status, reason, actor,
    extract(epoch FROM at)::float - coalesce(duration_ms, 0) / 1000.0::float
    FROM payments_worker.history ORDER BY id"""
_EVENTS = """SELECT payment_id, transaction_id, extract(epoch FROM created_at)::float, sequence,
    replace(type, 'transaction.', ''), state, payment_state, source, code, decline_class,
    coalesce(paid_minor, 0), coalesce(returned_minor, 0), reversal_reason
    FROM payments_worker.events, json_to_record(data) AS given(
        transaction_id text, state text, payment_state text, source text, code text, decline_class text,
        paid_minor bigint, returned_minor bigint, reversal_reason text)
    ORDER BY position"""
_CASES = """SELECT payment_id, transaction_id, reason, closed_at IS NULL, extract(epoch FROM opened_at)::float
    FROM payments_worker.cases WHERE payment_id IS NOT NULL ORDER BY opened_at, transaction_id, reason"""


def read_records(episode):
    tables = [_by_payment(episode, *each) for each in ((Line, _HISTORY), (Event, _EVENTS), (Case, _CASES))]
    known = payments.load(episode.core.database, list(episode.stories))
    records = {}
    for name, story in episode.stories.items():
        if name in known:
            records[name] = Record(episode, story, known[name], *(table[name] for table in tables))
        elif story.sent and story.is_reported:
            episode.violate("nothing acknowledged is lost", name)
    for record in records.values():
        record.all = records
    return list(records.values())


def _by_payment(episode, row_type, sql):
    rows = defaultdict(list)
    for payment_id, *values in episode.query(sql):
        rows[payment_id].append(row_type(*values))
    return rows


class Record:
    def __init__(self, episode, story, payment, history, events, cases):
        self._episode, self.story, self.payment = episode, story, payment
        # Every record of the episode, by payment id.
        self.all = {}
        self.history, self.events, self.cases = history, events, cases
        self.transactions = payment.transactions
        # One entry for each time that money moved and was not given back.
        self.standing = [
            each.id for each in self.transactions for _ in range(self.ledger(each).standing(each.id))
        ]

    def ledger(self, transaction):
        return self._episode.providers[transaction.provider].ledger

    def executions(self, transaction):
        return self.ledger(transaction).executions(transaction.id)

    def movements(self, transaction):
        return self.ledger(transaction).movements(transaction.id)

    def operations_on(self, transaction):
        """The ledger's captures, voids and refunds of this charge."""
        movements = (
            one for each in self.story.operations for one in self.ledger(transaction).movements(each.id)
        )
        return [each for each in movements if each.original_transaction_id == transaction.id]

    def was_blind(self, transaction, at):
        return any(start <= at <= end for start, end in self._episode.blind_spells[transaction.provider])

    def why_unknowable(self, transaction):
        """Why the record may differ from the ledger with no case of its own, if it may."""
        if any(each.open_cases() & DOUBTS for each in self.operations()):
            return Excused("record: one of its operations has the case")
        sort, paid = (
            SORTS[transaction.provider],
            [one for one in self.executions(transaction) if one.paid_minor],
        )
        if self.story.befell(transaction.id, "fail_refund", "win_dispute") and not sort.has_inquiry:
            return Excused("record: a movement was undone at a provider that cannot be asked")
        is_listed_late = transaction.decided_by == "settlement" and "late_success" in self.open_cases(
            transaction
        )
        if self.story.befell(transaction.id, "deny") and is_listed_late and not sort.has_inquiry:
            return Excused("record: an old file shows a success that the provider has since denied")
        if len(paid) > 1 and not sort.signs:
            return Excused("record: the provider ran it twice, and shows us only one")
        if len(paid) > 1 and transaction.state == "REVERSED" and not any(one.standing_minor for one in paid):
            return Excused("record: a second execution went back with the first, uncounted")
        return None

    def operations(self):
        return [self.all[each.id] for each in self.story.operations if each.id in self.all]

    def is_same_debt(self, one, other):
        """Only a gateway that reuses a payment id has more than one."""
        first, second = (self._first_of(each) for each in (one, other))
        return self.story.debts.get(first.id) == self.story.debts.get(second.id)

    def _first_of(self, transaction):
        before = self.payment.find(transaction.previous_transaction_id)
        return self._first_of(before) if before and transaction.origin in OURS else transaction

    def history_of(self, transaction):
        return [line for line in self.history if line.transaction_id == transaction.id]

    def events_of(self, transaction):
        own = (each for each in self.events if each.transaction_id == transaction.id)
        return [each for each in own if not each.type.startswith("payment.")]

    def events_of_type(self, name):
        return [each for each in self.events if each.type == name]

    def told(self, transaction):
        return [each.type for each in self.events_of(transaction)]

    def open_cases(self, transaction=None):
        return {each.reason for each in self._cases(transaction) if each.is_open}

    def cases_ever(self, transaction=None):
        return {each.reason for each in self._cases(transaction)}

    def quiet_since(self, transaction, until):
        """The last report, or start or end of a send, before then."""
        return max(
            line.at
            for line in self.history_of(transaction)
            if line.at < until
            and (line.action in ("opened", "reported", "timed_out") or line.source in ("send", "resend"))
        )

    def never_left(self, transaction):
        return any(
            line.reason == "connection timeout" and line.source in ("gateway", "send")
            for line in self.history_of(transaction)
        )

    def _cases(self, transaction):
        return (each for each in self.cases if transaction is None or each.transaction_id == transaction.id)

    def __str__(self):
        start = self.history[0].at
        lines = [f"{self.story}", f"standing in the ledgers: {self.standing}"]
        for each in self.transactions:
            lines.append(f"{each.id} {each.origin} {each.provider} {each.state} {_amounts(each)}")
            lines += [
                f"  ledger: {one.status} {one.amount_minor} {_amounts(one)}, "
                f"in at {one.received_at - start:.0f} s, seen from {one.visible_at - start:.0f} s"
                for one in self.executions(each)
            ]
        rows = [(line.at, line._replace(at=None, began_at=None)) for line in self.history]
        rows += [(event.at, ("    event", event.type, event.transaction_id)) for event in self.events]
        rows += [(at, ("  at the provider:", name, incident)) for name, incident, at in self.story.incidents]
        rows.sort(key=lambda row: row[0])
        lines += [f"{at - start:10.1f} {' '.join(filter(None, row))}" for at, row in rows]
        return "\n".join([*lines, *map(str, self.cases), *map(str, self.operations())])


def _amounts(of):
    return f"(paid {of.paid_minor}, returned {of.returned_minor})"
