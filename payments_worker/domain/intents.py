"""Rule 7: a call that moves money is committed before it is made."""

from datetime import datetime, timedelta

from .decision import Action, Decision
from .evidence import Evidence
from .machines import Intent
from .model import Source, Transaction
from .policy import timeout_factor

# Time to write a call's answer before another worker takes over. With the second to which a wake-up is
# rounded, it is less than the default sweep, so a dead worker's calls resume within a deadline and a sweep.
WRITE_MARGIN = timedelta(seconds=3)


def commit_intent(decision: Decision, transaction: Transaction, call: Source) -> datetime:
    """Gives the time at which another worker may take over."""
    deadline = decision.policy.of(transaction).call_deadline * timeout_factor(transaction)
    transaction.intent = Intent(decision.now, decision.now + deadline + WRITE_MARGIN)
    decision.note(transaction, Action.INTENT, source=call)
    decision.reply.call = call
    return transaction.intent.until


def end_intent(transaction: Transaction, evidence: Evidence) -> bool:
    """False for the late answer of a call that another worker has taken over from."""
    if transaction.intent is None or evidence.began_at != transaction.intent.since:
        return False
    transaction.intent = None
    return True
