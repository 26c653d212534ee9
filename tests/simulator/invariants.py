"""The promises. Each check gets one payment's record, and yields what is wrong with it."""

from collections import Counter
from itertools import pairwise

from payments_worker.sandbox.ledger import request_digest

from .sorts import MINUTE, SORTS

OPEN = ("PENDING", "TIMEOUT", "PROCESSING")
OURS = ("compensation", "renewal")
SENDS = ("send", "resend")
_DOUBTS = {"focused", "recheck_unanswered", "send_unrecorded", "amount_mismatch", "failed_after_success"}
_UNDONE_REVERSALS = {"paid_twice", "reversal_impossible", "reversal_refused", "reversal_unconfirmed"}

PROMISES = {}


def promise(check):
    PROMISES[check.__name__.replace("_", " ")] = check
    return check


@promise
def no_double_charge_stands_without_a_case(record):
    if len(record.standing) > 1 and not record.open_cases() & (_DOUBTS | _UNDONE_REVERSALS):
        yield record.standing


@promise
def no_cancelled_payment_stays_paid_without_a_case(record):
    if (
        record.story.cancelled_at
        and record.standing
        and not record.open_cases() & (_DOUBTS | _UNDONE_REVERSALS)
    ):
        yield record.standing


@promise
def no_request_is_executed_twice(record):
    for each in record.transactions:
        executions = record.ledger(each).executions(each.id)
        # The first stated risk: a worker frozen for longer than the provider keeps its keys.
        if len(executions) > 1 and not (
            each.id in record.story.sent_frozen and SORTS[each.provider].key_seconds
        ):
            yield each.id


@promise
def no_transfer_is_paid_twice(record):
    """A second attempt that the gateway made on its own, or on an operator's word, is not our doing."""
    paid = [each for each in record.transactions if each.kind != "charge" and each.id in record.standing]
    for later in paid[1:]:
        if later.origin in OURS or (later.origin == "checkout" and not record.story.resolved_wrongly):
            yield later.id


@promise
def no_success_is_announced_for_money_that_did_not_move(record):
    for event in record.events_of_type("succeeded"):
        transaction = record.payment.find(event.transaction_id)
        moved = any(
            each.amount_minor == transaction.amount_minor and each.at <= event.at + 1
            for each in record.ledger(transaction).movements(transaction.id)
        )
        if not moved and event.source != "operator":
            yield transaction.id


@promise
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
            yield from ((each.id, "was sent") for move in record.story.moves if move[0] == each.id)
        elif event.source != "operator" and not any(one.status == "FAILED" for one in executions):
            yield each.id, event.code


@promise
def not_found_needs_time(record):
    for each in record.transactions:
        lines = record.history_of(each)
        for index, line in enumerate(lines):
            if line.status != "NOT_FOUND" or not line.previous_state:
                continue
            earlier, sort = lines[:index], SORTS[each.provider]
            asked = [one.status for one in earlier if one.source == "inquiry"]
            sends = Counter(one.action for one in earlier if one.source in SENDS)
            broken = {
                "twice in a row": asked[-1:] != ["NOT_FOUND"],
                "within the horizon": line.at >= each.sent_at.timestamp() + sort.horizon_seconds,
                "never acknowledged": any(_acknowledges(one) for one in earlier),
                "every send ended": each.kind != "charge" and sends["intent"] > sends["evidence"],
            }
            yield from ((each.id, clause) for clause, is_broken in broken.items() if is_broken)


def _acknowledges(line):
    return line.source == "inquiry" and line.status in ("PROCESSING", "SUCCESS")


@promise
def a_contradiction_is_not_ignored(record):
    for each in record.transactions:
        decided = None
        for line in record.history_of(each):
            unchanged = decided and not line.previous_state and line.source == "inquiry"
            if unchanged and (line.status, decided.status) == ("PROCESSING", "NOT_FOUND"):
                yield from [(each.id, "not reopened")] * (line.state == "FAILED" and each.code == "no_record")
            returned = (line.status, line.state) == ("FAILED", "SUCCESS") and line.source != "operator"
            if returned and "failed_after_success" not in record.cases_ever(each):
                yield each.id, "returned, with no case"
            decided = line if line.previous_state else decided


@promise
def only_the_focused_case_closes_itself(record):
    helped = {line.transaction_id for line in record.history if line.source == "operator"}
    for case in record.cases:
        # A later settlement file may explain what an earlier one found.
        explicable = case.reason in ("focused", "missing", "duplicate", "settled_but_reversed")
        if not (case.is_open or explicable or case.transaction_id in helped):
            yield case


@promise
def an_operators_word_reverses_no_other_attempt(record):
    decided = {}
    for line in record.history:
        if line.status == line.state == "SUCCESS" and (line.previous_state or line.source != "operator"):
            decided[line.transaction_id] = line.source
        if line.reason == "reversal (duplicate)":
            twins = {source for other, source in decided.items() if other != line.transaction_id}
            yield from [line.transaction_id] * (twins <= {"operator"})


@promise
def the_gate_keeps_the_budget_and_a_hard_decline(record):
    for each in record.transactions:
        if each.origin not in ("checkout", "compensation") or not each.method_fingerprint:
            continue
        opened_at = record.history_of(each)[0].at
        earlier = [
            one
            for one in record.transactions[: each.attempt - 1]
            if one.method_fingerprint == each.method_fingerprint and one.origin != "evidence"
        ]
        told = [event for one in earlier for event in record.events_of(one) if event.at < opened_at]
        if len(earlier) >= 2 or (told and told[-1].decline_class == "hard" == earlier[-1].decline_class):
            yield each.id


@promise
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


@promise
def a_late_success_is_reversed_or_has_a_case(record):
    for each in record.transactions:
        for before, after in pairwise(record.events_of(each)):
            kept = (before.type, after.type) == ("failed", "succeeded")
            if kept and SORTS[each.provider].reverses_late and not record.cases_ever() & _UNDONE_REVERSALS:
                yield each.id, "kept"
            late = before.type == "failed" and after.state == "SUCCESS"
            if late and not record.cases_ever(each) & {"late_success"} and not record.story.resolved_wrongly:
                yield each.id, "no case"


@promise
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
            and each.progress.reversal
            and not record.open_cases(each) & _UNDONE_REVERSALS
        ):
            yield each.id, "still reversing"
    yield from ((each, "unheard of") for each in record.story.sent if not record.payment.find(each))


@promise
def what_can_be_found_out_is(record):
    for each in record.transactions:
        sort, truth = SORTS[each.provider], record.ledger(each).status(each.id)
        in_time = (each.reported_at - each.sent_at).total_seconds() < sort.horizon_seconds / 2
        knowable = sort.has_inquiry and in_time and (truth != "NOT_FOUND" or each.kind == "charge")
        if each.state in OPEN and knowable and not each.progress.contested:
            yield each.id, truth
        if each.state not in OPEN and "focused" in record.open_cases(each):
            yield each.id, "its focused case stayed open"


@promise
def a_mismatch_is_never_taken_for_success(record):
    for each in record.transactions:
        amounts = {one.amount_minor for one in record.ledger(each).executions(each.id)}
        if amounts - {each.amount_minor} and each.state == "SUCCESS" and each.decided_by != "operator":
            yield each.id


@promise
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
            and (events[-1].type == "reversing") != bool(each.progress.reversal)
        ):
            yield each.id, events[-1].type


def _is_change(before, event):
    return event.state not in OPEN and (before is None or before.state != event.state)


@promise
def events_arrive_in_order_or_open_a_case(record):
    if record.story.refuses_events:
        if record.events and "event_undeliverable" not in record.cases_ever():
            yield "no case"
    elif list(record.story.heard) != [each.sequence for each in record.events]:
        yield list(record.story.heard)


@promise
def evidence_only_moves_up(record):
    ranks = {"PENDING": 0, "TIMEOUT": 0, "PROCESSING": 1, "FAILED": 2, "SUCCESS": 3, "REVERSED": 4}
    for each in record.transactions:
        changes = [line for line in record.history_of(each) if line.previous_state]
        for before, after in pairwise(changes):
            reopened = before.status == "NOT_FOUND" and after.state in OPEN
            excepted = reopened or "operator" in (before.source, after.source)
            if ranks[after.state] < ranks[before.state] and not excepted:
                yield each.id, before.state, after.state


@promise
def intent_comes_before_money(record):
    intents = Counter(
        (line.transaction_id, line.source) for line in record.history if line.action == "intent"
    )
    yield from Counter(move[:2] for move in record.story.moves) - intents
    for each in record.transactions:
        lines = [line for line in record.history_of(each) if line.action in ("intent", "evidence")]
        for before, after in pairwise(lines):
            unended = before.action == after.action == "intent"
            if unended and (SORTS[each.provider].has_inquiry or after.at < before.at + 23):
                yield each.id, "no inquiry after a crash"


@promise
def unknown_blocks(record):
    states, cancelled = {}, False
    for line in record.history:
        cancelled |= line.action == "cancelled"
        if line.transaction_id:
            each = record.payment.find(line.transaction_id)
            opens = line.action == "opened" and each.origin != "evidence"
            if opens or (line.action == "intent" and line.source in SENDS):
                others = {state for other, state in states.items() if other != each.id}
                if cancelled or others - {"FAILED", "REVERSED"} or line.state not in OPEN:
                    yield each.id, line.action, states.copy()
            states[each.id] = line.state


@promise
def we_pay_again_only_after_a_safe_failure(record):
    for each in record.transactions:
        if each.origin not in OURS:
            continue
        failed, earlier = (
            record.payment.find(each.previous_transaction_id),
            record.transactions[: each.attempt - 1],
        )
        opened_at = record.history_of(each)[0].at
        last = [event for event in record.events_of(failed) if event.at <= opened_at][-1]
        given_up = last.type == "reversed" and any(move[0] == failed.id for move in record.story.moves)
        if not (last.decline_class == "soft" or given_up):
            yield each.id, last.type, last.decline_class
        if last.source == "settlement" or (last.source == "operator" and each.kind != "charge"):
            yield each.id, last.source
        if each.origin == "compensation":
            late = opened_at > record.history[0].at + 10 * MINUTE and record.history[0].action != "cancelled"
            if late or each.provider in {one.provider for one in earlier}:
                yield each.id, "late, or through a provider that was tried"
        elif len(earlier) > 3 and all(one.origin != "checkout" for one in earlier[1:]):
            yield each.id, "a fifth try"


@promise
def a_resend_keeps_its_limits(record):
    for each in record.transactions:
        sort, lines = SORTS[each.provider], record.history_of(each)
        resends = [
            index for index, line in enumerate(lines) if (line.action, line.source) == ("intent", "resend")
        ]
        if len(resends) > (sort.resend_limit if sort.key_seconds else 0):
            yield each.id, len(resends)
        for start, index in pairwise([0, *resends]):
            at = lines[index].at
            if at >= each.sent_at.timestamp() + min(10 * MINUTE, sort.key_seconds):
                yield each.id, "too late"
            found_nothing = any(line.status == "NOT_FOUND" for line in lines[start:index])
            waited = at >= record.quiet_since(each, at) + 30
            if not (waited and (found_nothing or not sort.has_inquiry)) and not (
                start == 0 and record.never_left(each)
            ):
                yield each.id, "too soon"
        sent = {(call.key, call.request_digest) for call in record.ledger(each).calls(each.id, "send")}
        if sent and sent != {(each.id, request_digest(record.story.request(each.provider)))}:
            yield each.id, "another key or request"


@promise
def a_send_with_no_recorded_end_has_a_case(record):
    for each in record.transactions:
        lines = [line.action for line in record.history_of(each) if line.source in SENDS]
        # Where ours was the only request, the provider's knowing of it shows that it has left.
        arrived = (
            each.origin in OURS and lines.count("intent") == 1 and record.ledger(each).executions(each.id)
        )
        unended = lines.count("intent") > lines.count("evidence")
        if unended and not arrived and "send_unrecorded" not in record.cases_ever(each):
            yield each.id


@promise
def a_failed_compensation_has_a_case(record):
    for each in record.transactions:
        first = next((event for event in record.events_of(each) if event.state not in OPEN), None)
        if each.origin == "compensation" and first and first.type == "failed" and first.code != "not_sent":
            needed = first.payment_state not in ("authorised", "cancelled")
            if needed and "compensation_failed" not in record.cases_ever(each):
                yield each.id


@promise
def a_case_has_a_cause(record):
    for each in record.transactions:
        cases, lines = record.cases_ever(each), record.history_of(each)
        sends = [line for line in lines if line.source in SENDS and line.action in ("intent", "evidence")]
        slow_or_lost = len(sends) % 2 or any(two.at - one.at >= 28 for one, two in pairwise(sends))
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


@promise
def no_request_is_kept_once_nothing_can_be_sent(record):
    yield from (each.id for each in record.transactions if each.sealed_request or each.sealed_alternates)
