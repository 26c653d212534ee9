"""The promises. Each check gets one payment's record, and yields what is wrong with it."""

from itertools import combinations, dropwhile, pairwise

from .record import DOUBTS, OPEN, OURS, SENDS, UNDONE_REVERSALS, Excused
from .sorts import MINUTE, SORTS


def no_double_charge_stands_without_a_case(record):
    # The first stated risk: a person has closed the warning, and the frozen worker sent afterwards.
    warned = record.story.sent_frozen and "send_unrecorded" in record.cases_ever()
    standing = [record.payment.find(each) for each in record.standing]
    is_double = any(record.is_same_debt(*pair) for pair in combinations(standing, 2))
    if is_double and not record.open_cases() & (DOUBTS | UNDONE_REVERSALS):
        if len(set(record.standing)) == 1 and (excuse := record.why_unknowable(standing[0])):
            yield excuse
        elif warned:
            yield Excused("double charge: a frozen worker sent after its case was closed")
        elif any(
            (line.reason or "").endswith("an operator has accepted the success") for line in record.history
        ):
            yield Excused("double charge: an operator accepted a success that the brake held")
        else:
            yield record.standing


def no_cancelled_payment_stays_paid_without_a_case(record):
    if (
        record.story.cancelled_at
        and record.standing
        and not record.open_cases() & (DOUBTS | UNDONE_REVERSALS)
    ):
        yield record.standing


def no_transfer_is_paid_twice(record):
    """A second attempt that the gateway made on its own, or on an operator's word, is not our doing."""
    paid = [each for each in record.transactions if each.kind != "charge" and each.id in record.standing]
    for earlier, later in pairwise(paid):
        if later.origin in OURS or (later.origin == "checkout" and not record.story.resolved_wrongly):
            was_refused = any(one.status == "FAILED" for one in record.executions(earlier))
            yield (
                Excused("transfer: the provider refused it, and then approved it")
                if was_refused
                else later.id
            )


def no_failure_is_announced_without_grounds(record):
    for event in record.events_of_type("failed"):
        each = record.payment.find(event.transaction_id)
        sort, executions = SORTS[each.provider], record.executions(each)
        if event.code == "no_record":
            seen_by = record.quiet_since(each, event.at) + 7 * MINUTE
            missed = [one for one in executions if one.visible_at < min(seen_by, event.at) - 1]
            final = sort.not_found_is_final and not executions
            if event.at < seen_by or not (each.kind in ("charge", "capture", "void") or final or missed):
                yield each.id, "no_record"
            elif missed:
                yield _why_missed(record, each, event.at)
        elif event.code == "not_sent":
            if any(name == each.id and call in SENDS for name, call, *_ in record.story.moves):
                yield each.id, "was sent"
        elif event.source != "operator" and not any(one.status == "FAILED" for one in executions):
            yield each.id, event.code


def _why_missed(record, transaction, at):
    """It was there to be found, so the look-up was blind. Rule 17 must have had no way to tell."""
    asked = [line for line in record.history_of(transaction) if line.action == "evidence" and line.at < at]
    if not record.was_blind(transaction, [line for line in asked if line.status == "NOT_FOUND"][-1].began_at):
        return transaction.id, "no_record"
    if not record.was_blind(transaction, at):
        return Excused("no record: the look-up recovered between the not-found and the control")
    for other in record.all.values():
        for each in other.transactions:
            is_alike = (each.provider, each.kind) == (transaction.provider, transaction.kind)
            told = other.events_of(each)
            is_plain = [one.type for one in told] == ["checking", "succeeded"] and told[
                -1
            ].source == "inquiry"
            if is_alike and is_plain and told[-1].at < at - MINUTE:
                return transaction.id, f"{each.id} was a control"
    return Excused("no record: the look-up was blind, and there was no control")


def a_late_success_is_reversed_or_has_a_case(record):
    for each in record.transactions:
        since_failure = list(dropwhile(lambda event: event.type != "failed", record.events_of(each)))
        if late := next((event for event in since_failure if event.state == "SUCCESS"), None):
            must_go = SORTS[each.provider].reverses_late and not each.is_operation
            if must_go and late.type == "succeeded" and not record.cases_ever() & UNDONE_REVERSALS:
                yield each.id, "kept"
            if "late_success" not in record.cases_ever(each):
                yield each.id, "no case"


def once_healed_all_is_final_and_true_or_has_a_case(record):
    for each in record.transactions:
        truth = record.ledger(each).status(each.id).replace("RETURNED", "REVERSED")
        agrees = each.state == truth or (truth == "NOT_FOUND" and each.state in ("FAILED", "REVERSED"))
        doubts = DOUBTS | UNDONE_REVERSALS if each.state in OPEN else DOUBTS - {"focused"}
        if (each.state, truth) == ("SUCCESS", "REVERSED"):
            # Where the answer to our reversal was lost and nobody can ask.
            doubts |= {"reversal_refused", "reversal_unconfirmed"}
        if not agrees and not record.open_cases(each) & doubts:
            yield record.why_unknowable(each) or (each.id, each.state, truth)
        if each.state == "SUCCESS" and each.reversing and not record.open_cases(each) & UNDONE_REVERSALS:
            yield each.id, "still reversing"
    yield from ((each, "unheard of") for each in record.story.sent if not record.payment.find(each))


def what_can_be_found_out_is(record):
    for each in record.transactions:
        sort, truth = SORTS[each.provider], record.ledger(each).status(each.id)
        arrivals = [one.received_at for one in record.executions(each)]
        sent_at = min([each.sent_at.timestamp(), *arrivals])
        in_time = each.reported_at.timestamp() - sent_at < sort.horizon_seconds / 2
        can_ask = sort.has_inquiry and (each.lookup or not sort.by_lookup)
        knowable = can_ask and in_time and (truth != "NOT_FOUND" or each.kind == "charge")
        if each.state in OPEN and knowable and not each.contested:
            is_less = any(one.amount_minor < each.amount_minor for one in record.executions(each))
            if truth == "REVERSED" and is_less and "focused" in record.open_cases(each):
                yield Excused("unknown: a partial approval went back before we saw it")
            else:
                yield each.id, truth
        if each.state not in OPEN and "focused" in record.open_cases(each):
            yield each.id, "its focused case stayed open"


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
        news = [(one.type, one.paid_minor, one.returned_minor) for one in events]
        yield from ((each.id, one) for one, two in pairwise(news) if one == two)
        last = [one.type for one in events if one.type in ("succeeded", "reversing")][-1:]
        if last and each.state == "SUCCESS" and (last == ["succeeded"]) != each.stands:
            yield each.id, last


def _is_change(before, event):
    return event.state not in OPEN and (before is None or before.state != event.state)


def events_arrive_in_order_or_open_a_case(record):
    if record.story.refuses_events:
        if record.events and "event_undeliverable" not in record.cases_ever():
            yield "no case"
    elif list(record.story.heard) != [each.sequence for each in record.events]:
        yield list(record.story.heard)


def a_case_has_a_cause(record):
    story = record.story
    for each in record.transactions:
        cases, lines = record.cases_ever(each), record.history_of(each)
        sends = [line for line in lines if line.source in SENDS and line.action in ("intent", "evidence")]
        slow_or_lost = len(sends) % 2 or any(two.at - one.at >= 26 for one, two in pairwise(sends))
        intents = sum(line.action == "intent" for line in sends)
        causes = {
            "late_success": "failed" in record.told(each),
            "send_unrecorded": slow_or_lost or intents > 1,
            "failed_after_success": story.befell(each.id, "deny", "fail_refund")
            or story.misfiled
            or any(one.status == "FAILED" for one in record.executions(each)),
            "returned": story.befell(each.id, "bank_return", "lose_dispute"),
            "movement_undone": story.befell(each.id)
            or any(one.resolved_wrongly or one.misfiled for one in (story, *story.operations))
            or any("operator_overruled" in one.cases_ever() for one in record.operations()),
            "duplicate": len(record.executions(each)) > 1 or story.misfiled,
            "operator_overruled": any(line.source == "operator" for line in lines),
            "paid_twice": len(record.transactions) > 1,
            "event_undeliverable": record.story.refuses_events,
        }
        yield from ((each.id, reason) for reason in cases if not causes.get(reason, True))


def no_request_is_kept_once_nothing_can_be_sent(record):
    yield from (each.id for each in record.transactions if each.sealed_request or each.sealed_alternates)
