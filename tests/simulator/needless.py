"""No money is moved by us that the ledgers show was unneeded. What is excused is counted by its cause."""

from .record import OURS, SENDS, Excused
from .sorts import SORTS

_FROZEN = "a worker froze between its commit and its call"


def no_reversal_of_ours_was_unneeded(record):
    for each in record.transactions:
        moves = [move for move in record.story.moves if move[:2] == (each.id, "reversal")]
        given_back = [one for one in record.movements(each) if one.kind in ("reversal", "release")]
        ours = [one for one in given_back if one.at not in record.story.befell(each.id)]
        if moves and ours and (verdict := _judge_reversal(record, each, moves[0], ours)):
            yield verdict


def _judge_reversal(record, transaction, move, movements):
    story, sort, told = record.story, SORTS[transaction.provider], record.told(transaction)
    if story.cancelled_at or (sort.reverses_late and "failed" in told):
        return None
    if sort.gives_up and "reversal (give_up)" in [line.reason for line in record.history_of(transaction)]:
        return None
    undone = {(transaction.id, one.provider_reference) for one in movements}
    owed = max(move.standing.get(key, 0) for key in undone)
    twins = [each for each in record.transactions if record.is_same_debt(each, transaction)]
    kept = [
        amount
        for key, amount in move.standing.items()
        if key[0] in {each.id for each in twins} and key not in undone
    ]
    if max(kept, default=0) >= max(owed, 1):
        return None
    for twin in twins:
        # An answer is out of date as soon as it is given.
        asked = [
            line.began_at
            for line in record.history_of(twin)
            if line.at <= move.at and line.source == "inquiry"
        ]
        changed_at = story.befell(twin.id) + [one.at for one in record.operations_on(twin)]
        can_ask = SORTS[twin.provider].has_inquiry
        since = max(asked, default=0) if can_ask else 0
        if any(since - 1 <= at <= move.at + 1 for at in changed_at):
            if can_ask:
                return Excused("reversal: the kept success went back just after it was confirmed")
            return Excused("reversal: the kept success went back at a provider that cannot be asked")
        if (twin.id, "file") in story.misfiled and not can_ask:
            return Excused("reversal: a wrong file, at a provider that cannot be asked")
    return transaction.id, move


def no_send_of_ours_was_unneeded(record):
    """Unneeded: it moved money, and so did another attempt that had been sent before it."""
    for each in record.transactions:
        moves = [
            move for move in record.story.moves if move.transaction_id == each.id and move.source in SENDS
        ]
        if not moves or not any(one.paid_minor for one in record.executions(each)):
            continue
        for other in record.transactions:
            is_earlier = other.attempt < each.attempt if each.origin in OURS else other is not each
            if (
                is_earlier
                and record.is_same_debt(other, each)
                and (verdict := _judge_send(record, other, moves[0]))
            ):
                yield verdict


def _judge_send(record, other, move):
    executions = [one for one in record.executions(other) if one.paid_minor]
    # What had gone back by then left the debt open.
    if all(
        move.standing.get((other.id, one.provider_reference)) == 0 and one.returned_minor
        for one in executions
    ):
        return None
    known = [line for line in record.history_of(other) if line.at <= move.at]
    if not known:
        return Excused("send: the gateway's other attempt was made or reported later")
    closing = next((line for line in reversed(known) if line.previous_state), known[0])
    if known[-1].state not in ("FAILED", "REVERSED"):
        return other.id, known[-1].state
    if closing.source == "operator":
        return Excused("send: an operator had resolved the other attempt wrongly")
    if closing.status == "NOT_FOUND":
        # `no_failure_is_announced_without_grounds` says whether we had waited long enough.
        return Excused("send: the other attempt showed only after it was closed as not found")
    if any(one.status == "FAILED" for one in record.executions(other)):
        return Excused("send: the provider refused the other attempt, and then approved it")
    if closing.state == "REVERSED" and any(one.received_at >= closing.began_at - 1 for one in executions):
        return Excused("send: the other attempt landed after it was given up")
    if closing.action == "withdrawn" or other.id in record.story.sent_frozen:
        return Excused(f"send: {_FROZEN}")
    return other.id, closing


def no_request_of_ours_is_executed_twice(record):
    for each in record.transactions:
        # What the provider runs twice by itself arrives at one instant.
        if len({one.received_at for one in record.executions(each)}) > 1:
            is_risk = each.id in record.story.sent_frozen and SORTS[each.provider].key_seconds
            yield Excused(f"resend: {_FROZEN}, and the key expired") if is_risk else each.id
