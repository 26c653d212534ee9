"""All that is known of one payment when an episode ends: its story, the ledgers, and our tables."""

from collections import defaultdict, namedtuple

from payments_worker.store import payments

OPEN = ("PENDING", "TIMEOUT", "PROCESSING")
OURS = ("compensation", "renewal")
SENDS = ("send", "resend")

Line = namedtuple("Line", "transaction_id at action source state previous_state status reason")
Event = namedtuple("Event", "transaction_id at sequence type state payment_state source code decline_class")
Case = namedtuple("Case", "transaction_id reason is_open")

_HISTORY = """SELECT payment_id, transaction_id, extract(epoch FROM at)::float, action, source, state,
    previous_state, status, reason FROM payments_worker.history ORDER BY id"""
_EVENTS = """SELECT payment_id, transaction_id, extract(epoch FROM created_at)::float, sequence,
    replace(type, 'transaction.', ''), state, payment_state, source, code, decline_class
    FROM payments_worker.events, json_to_record(data) AS given(
        transaction_id text, state text, payment_state text, source text, code text, decline_class text)
    ORDER BY position"""
_CASES = """SELECT payment_id, transaction_id, reason, closed_at IS NULL FROM payments_worker.cases
    WHERE payment_id IS NOT NULL ORDER BY opened_at, transaction_id, reason"""


def read_records(episode):
    tables = [_by_payment(episode, *each) for each in ((Line, _HISTORY), (Event, _EVENTS), (Case, _CASES))]
    known = payments.load(episode.core.database, list(episode.stories))
    for name, story in episode.stories.items():
        if name in known:
            yield Record(episode.providers, story, known[name], *(table[name] for table in tables))
        elif story.sent:
            episode.violate("nothing acknowledged is lost", name)


def _by_payment(episode, row_type, sql):
    rows = defaultdict(list)
    for payment_id, *values in episode.query(sql):
        rows[payment_id].append(row_type(*values))
    return rows


class Record:
    def __init__(self, providers, story, payment, history, events, cases):
        self._providers, self.story, self.payment = providers, story, payment
        self.history, self.events, self.cases = history, events, cases
        self.transactions = payment.transactions
        # One entry for each time that money moved and was not given back.
        self.standing = [
            each.id for each in self.transactions for _ in range(self.ledger(each).standing(each.id))
        ]

    def ledger(self, transaction):
        return self._providers[transaction.provider].ledger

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
            lines.append(f"{each.id} {each.origin} {each.provider} {each.state}")
            lines += [
                f"  ledger: {one.status} {one.amount_minor}, in at {one.received_at - start:.0f} s, "
                f"seen from {one.visible_at - start:.0f} s"
                for one in self.ledger(each).executions(each.id)
            ]
        rows = [(line.at, line._replace(at=None)) for line in self.history]
        rows += [(event.at, ("    event", event.type, event.transaction_id)) for event in self.events]
        rows.sort(key=lambda row: row[0])
        lines += [f"{at - start:10.1f} {' '.join(filter(None, row))}" for at, row in rows]
        return "\n".join([*lines, *map(str, self.cases)])
