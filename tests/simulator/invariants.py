"""The promises. Each check gets one payment's record, and yields what is wrong with it."""

from itertools import pairwise

from .record import OPEN, OURS, SENDS
from .sorts import MINUTE, SORTS

_DOUBTS = {"focused", "recheck_unanswered", "send_unrecorded", "amount_mismatch", "failed_after_success"}
_UNDONE_REVERSALS = {"paid_twice", "reversal_impossible", "reversal_refused", "reversal_unconfirmed"}


def no_double_charge_stands_without_a_case(record):
    # The first stated risk: a person has closed the warning, and the frozen worker sent afterwards.
    warned = record.story.sent_frozen and "send_unrecorded" in record.cases_ever()
    if len(record.standing) > 1 and not warned and not record.open_cases() & (_DOUBTS | _UNDONE_REVERSALS):
        yield record.standing


def no_cancelled_payment_stays_paid_without_a_case(record):
    if (
        record.story.cancelled_at
        and record.standing
        and not record.open_cases() & (_DOUBTS | _UNDONE_REVERSALS)
    ):
        yield record.standing


def no_request_is_executed_twice(record):
    for each in record.transactions:
        executions = record.ledger(each).executions(each.id)
        # The first stated risk: a worker frozen for longer than the provider keeps its keys.
        if len(executions) > 1 and not (
            each.id in record.story.sent_frozen and SORTS[each.provider].key_seconds
        ):
            yield each.id


def no_transfer_is_paid_twice(record):
    """A second attempt that the gateway made on its own, or on an operator's word, is not our doing."""
    paid = [each for each in record.transactions if each.kind != "charge" and each.id in record.standing]
    for later in paid[1:]:
        if later.origin in OURS or (later.origin == "checkout" and not record.story.resolved_wrongly):
            yield later.id


def no_success_is_announced_for_money_that_did_not_move(record):
    for event in record.events_of_type("succeeded"):
        transaction = record.payment.find(event.transaction_id)
        moved = any(
            each.amount_minor == transaction.amount_minor and each.at <= event.at + 1
            for each in record.ledger(transaction).movements(transaction.id)
        )
        if not moved and event.source != "operator":
            yield transaction.id


def no_failure_is_announced_without_grounds(record):
    for event in record.events_of_type("failed"):
        each = record.payment.find(event.transaction_id)
        sort, executions = SORTS[each.provider], record.ledger(each).executions(each.id)
        if event.code == "no_record":
            seen_by = record.quiet_since(each, event.at) + 7 * MINUTE
            missed = [one for one in executions if one.visible_at < min(seen_by, event.at) - 1]
            final = sort.not_found_is_final and not executions
            if event.at < seen_by or missed or not (each.kind == "charge" or final):
                yield each.id, "no_record"
        elif event.code == "not_sent":
            if any(name == each.id and call in SENDS for name, call, _ in record.story.moves):
                yield each.id, "was sent"
        elif event.source != "operator" and not any(one.status == "FAILED" for one in executions):
            yield each.id, event.code


def never_are_all_successes_reversed_by_mistake(record):
    story = record.story
    if story.cancelled_at or story.undone or record.standing:
        return
    for each in record.transactions:
        told = record.told(each)
        if any(move.kind == "reversal" for move in record.ledger(each).movements(each.id)):
            sort = SORTS[each.provider]
            by_policy = (sort.reverses_late and "failed" in told) or (
                sort.gives_up and "succeeded" not in told
            )
            if not by_policy:
                yield each.id


def a_late_success_is_reversed_or_has_a_case(record):
    for each in record.transactions:
        for before, after in pairwise(record.events_of(each)):
            kept = (before.type, after.type) == ("failed", "succeeded")
            if kept and SORTS[each.provider].reverses_late and not record.cases_ever() & _UNDONE_REVERSALS:
                yield each.id, "kept"
            late = before.type == "failed" and after.state == "SUCCESS"
            if late and not record.cases_ever(each) & {"late_success"} and not record.story.resolved_wrongly:
                yield each.id, "no case"


def once_healed_all_is_final_and_true_or_has_a_case(record):
    for each in record.transactions:
        truth = record.ledger(each).status(each.id)
        agrees = each.state == truth or (truth == "NOT_FOUND" and each.state in ("FAILED", "REVERSED"))
        doubts = _DOUBTS | _UNDONE_REVERSALS if each.state in OPEN else _DOUBTS - {"focused"}
        if (each.state, truth) == ("SUCCESS", "REVERSED"):
            # Where the answer to our reversal was lost and nobody can ask.
            doubts |= {"reversal_refused", "reversal_unconfirmed"}
        if not agrees and each.id not in record.story.undone and not record.open_cases(each) & doubts:
            yield each.id, each.state, truth
        if (
            each.state == "SUCCESS"
            and (each.reversing and not each.stands)
            and not record.open_cases(each) & _UNDONE_REVERSALS
        ):
            yield each.id, "still reversing"
    yield from ((each, "unheard of") for each in record.story.sent if not record.payment.find(each))


def what_can_be_found_out_is(record):
    for each in record.transactions:
        sort, truth = SORTS[each.provider], record.ledger(each).status(each.id)
        arrivals = [one.received_at for one in record.ledger(each).executions(each.id)]
        sent_at = min([each.sent_at.timestamp(), *arrivals])
        in_time = each.reported_at.timestamp() - sent_at < sort.horizon_seconds / 2
        knowable = sort.has_inquiry and in_time and (truth != "NOT_FOUND" or each.kind == "charge")
        if each.state in OPEN and knowable and not each.contested:
            yield each.id, truth
        if each.state not in OPEN and "focused" in record.open_cases(each):
            yield each.id, "its focused case stayed open"


def a_mismatch_is_never_taken_for_success(record):
    for each in record.transactions:
        amounts = {one.amount_minor for one in record.ledger(each).executions(each.id)}
        if amounts - {each.amount_minor} and each.state == "SUCCESS" and each.decided_by != "operator":
            yield each.id


def each_change_is_told_once(record):
    if [each.sequence for each in record.events] != list(range(1, record.payment.last_sequence + 1)):
        yield "a gap in the sequence"
    for each in record.transactions:
        events = record.events_of(each)
        changes = [
            line.state for line in record.history_of(each) if line.previous_state and line.state not in OPEN
        ]
        told = [after.state for before, after in pairwise([None, *events]) if _is_change(before, after)]
        if changes != told:
            yield each.id, changes, told
        yield from ((each.id, one.type) for one, two in pairwise(events) if one.type == two.type)
        if (
            events
            and each.state == "SUCCESS"
            and (events[-1].type == "reversing") != bool(each.reversing and not each.stands)
        ):
            yield each.id, events[-1].type


def _is_change(before, event):
    return event.state not in OPEN and (before is None or before.state != event.state)


def events_arrive_in_order_or_open_a_case(record):
    if record.story.refuses_events:
        if record.events and "event_undeliverable" not in record.cases_ever():
            yield "no case"
    elif list(record.story.heard) != [each.sequence for each in record.events]:
        yield list(record.story.heard)


def a_case_has_a_cause(record):
    for each in record.transactions:
        cases, lines = record.cases_ever(each), record.history_of(each)
        sends = [line for line in lines if line.source in SENDS and line.action in ("intent", "evidence")]
        slow_or_lost = len(sends) % 2 or any(two.at - one.at >= 26 for one, two in pairwise(sends))
        intents = sum(line.action == "intent" for line in sends)
        causes = {
            "late_success": "failed" in record.told(each),
            "send_unrecorded": slow_or_lost or intents > 1,
            "failed_after_success": each.id in record.story.undone,
            "operator_overruled": any(line.source == "operator" for line in lines),
            "paid_twice": len(record.transactions) > 1,
            "event_undeliverable": record.story.refuses_events,
        }
        yield from ((each.id, reason) for reason in cases if not causes.get(reason, True))


def no_request_is_kept_once_nothing_can_be_sent(record):
    yield from (each.id for each in record.transactions if each.sealed_request or each.sealed_alternates)
