"""The rules' own clauses, checked in the history. Breaking one loses money only with bad luck as well."""

from collections import Counter
from itertools import pairwise

from payments_worker.domain.payment_state import next_action
from payments_worker.sandbox.ledger import request_digest

from .record import OPEN, OURS, SENDS
from .sorts import HOUR, RESEND_WITHIN, SORTS
from .story import OPERATIONS

_CONDITIONS = {
    "focused",
    "missing",
    "settled_but_reversed",
    "duplicate",
    "amount_mismatch",
    "contested",
    "failed_after_success",
}


def not_found_needs_time(record):
    for each in record.transactions:
        lines = record.history_of(each)
        for index, line in enumerate(lines):
            if line.status != "NOT_FOUND" or not line.previous_state:
                continue
            earlier, sort = lines[:index], SORTS[each.provider]
            asked = [one.status for one in earlier if (one.action, one.source) == ("evidence", "inquiry")]
            sends = Counter(one.action for one in earlier if one.source in SENDS)
            broken = {
                "twice in a row": asked[-2:] != ["NOT_FOUND"] * 2,
                "within the horizon": line.at >= each.sent_at.timestamp() + sort.horizon_seconds,
                "never acknowledged": any(_acknowledges(one) for one in earlier),
                "every send ended": each.kind in ("transfer", "refund")
                and sends["intent"] > sends["evidence"],
            }
            yield from ((each.id, clause) for clause, is_broken in broken.items() if is_broken)


def _acknowledges(line):
    return line.source == "inquiry" and line.status in ("PROCESSING", "SUCCESS")


def a_contradiction_is_not_ignored(record):
    for each in record.transactions:
        decided = None
        for line in record.history_of(each):
            unchanged = decided and not line.previous_state and line.source == "inquiry"
            if unchanged and (line.status, decided.status) == ("PROCESSING", "NOT_FOUND"):
                yield from [(each.id, "not reopened")] * (line.state == "FAILED" and each.code == "no_record")
            returned = (line.status, line.state) == ("FAILED", "SUCCESS") and line.source == "callback"
            returned &= len(record.executions(each)) == 1
            if returned and "failed_after_success" not in record.cases_ever(each):
                yield each.id, "returned, with no case"
            decided = line if line.previous_state else decided


def only_a_case_whose_cause_is_gone_closes_itself(record):
    helped = {line.transaction_id for line in record.history if line.source == "operator"}
    for case in record.cases:
        if not (case.is_open or case.reason in _CONDITIONS or case.transaction_id in helped):
            yield case


def an_operators_word_reverses_no_other_attempt(record):
    decided = {}
    for line in record.history:
        if line.status == line.state == "SUCCESS" and (line.previous_state or line.source != "operator"):
            decided[line.transaction_id] = line.source
        if line.reason == "reversal (duplicate)":
            twins = {source for other, source in decided.items() if other != line.transaction_id}
            yield from [line.transaction_id] * (twins <= {"operator"})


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


def evidence_only_moves_up(record):
    ranks = {"PENDING": 0, "TIMEOUT": 0, "PROCESSING": 1, "FAILED": 2, "SUCCESS": 3, "REVERSED": 4}
    for each in record.transactions:
        changes = [line for line in record.history_of(each) if line.previous_state]
        for before, after in pairwise(changes):
            reopened = before.status == "NOT_FOUND" and after.state in OPEN
            excepted = reopened or "operator" in (before.source, after.source)
            # A second execution, a movement that is undone, and a wrong file are news of their own.
            excepted |= len(record.executions(each)) > 1 or bool(record.story.befell(each.id, "fail_refund"))
            excepted |= "operation" in (before.source, after.source) or bool(record.story.misfiled)
            if ranks[after.state] < ranks[before.state] and not excepted:
                yield each.id, before.state, after.state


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


def we_pay_again_only_after_a_safe_failure(record):
    for each in record.transactions:
        if each.origin not in OURS:
            continue
        failed, earlier = (
            record.payment.find(each.previous_transaction_id),
            record.transactions[: each.attempt - 1],
        )
        opened_at = record.history_of(each)[0].at
        told = [event for event in record.events_of(failed) if event.at <= opened_at]
        # One decision may hear of a failure, and then of more.
        last = next((one for one in told if (one.at, one.type) == (opened_at, "failed")), told[-1])
        given_up = last.type == "reversed" and any(move[0] == failed.id for move in record.story.moves)
        if not (last.decline_class == "soft" or given_up):
            yield each.id, last.type, last.decline_class
        if last.source == "settlement" or (last.source == "operator" and each.kind != "charge"):
            yield each.id, last.source
        if each.origin == "compensation":
            late = (
                opened_at > record.history[0].at + RESEND_WITHIN and record.history[0].action != "cancelled"
            )
            if late or each.provider in {one.provider for one in earlier}:
                yield each.id, "late, or through a provider that was tried"
        elif len(earlier) > 3 and all(one.origin != "checkout" for one in earlier[1:]):
            yield each.id, "a fifth try"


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
            if at >= each.sent_at.timestamp() + min(RESEND_WITHIN, sort.key_seconds):
                yield each.id, "too late"
            found_nothing = any(line.status == "NOT_FOUND" for line in lines[start:index])
            waited = at >= record.quiet_since(each, at) + 30
            if not (waited and (found_nothing or not sort.has_inquiry)) and not (
                start == 0 and record.never_left(each)
            ):
                yield each.id, "too soon"
        key = record.story.keys.get(each.id, each.id)
        sent = {(call.key, call.request_digest) for call in record.ledger(each).calls(each.id, "send")}
        if sent and sent != {(key, request_digest(record.story.request(each.provider)))}:
            yield each.id, "another key or request"


def a_send_with_no_recorded_end_has_a_case(record):
    for each in record.transactions:
        lines = [line.action for line in record.history_of(each) if line.source in SENDS]
        # Where ours was the only request, the provider's knowing of it shows that it has left.
        arrived = each.origin in OURS and lines.count("intent") == 1 and record.executions(each)
        unended = lines.count("intent") > lines.count("evidence")
        if unended and not arrived and "send_unrecorded" not in record.cases_ever(each):
            yield each.id


def a_failed_compensation_has_a_case(record):
    for each in record.transactions:
        first = next((event for event in record.events_of(each) if event.state not in OPEN), None)
        if each.origin == "compensation" and first and first.type == "failed" and first.code != "not_sent":
            needed = first.payment_state not in ("authorised", "cancelled")
            if needed and "compensation_failed" not in record.cases_ever(each):
                yield each.id


def an_operation_is_no_attempt(record):
    """Rule 14."""
    if record.story.kind not in OPERATIONS:
        yield from (each.id for each in record.transactions if each.kind != record.story.kind)
    elif len(record.transactions) > 1 or any(move.source != "resend" for move in record.story.moves):
        yield "compensated or reversed"
    elif next_action(record.payment) not in ("none", "wait"):
        yield next_action(record.payment)


def pending_is_not_unknown(record):
    """Rule 15."""
    for each in record.transactions:
        asked = None
        for line in record.history_of(each):
            is_early = line.at < each.sent_at.timestamp() + 23 * HOUR
            if line.action == "focused" and is_early and asked == "PROCESSING":
                yield each.id, "focused"
            if line.action in ("evidence", "planned", "intent") or line.previous_state:
                asked = line.status if line.source == "inquiry" else None
        if record.told(each).count("pending") > 1:
            yield each.id, "told twice"


def a_duplicate_is_reversed_only_after_the_other_is_confirmed(record):
    """Rule 16."""
    planned = {}
    can_ask = all(SORTS[each.provider].has_inquiry for each in record.transactions)
    for index, line in enumerate(record.history if can_ask else ()):
        if line.action == "cancelled":
            return
        if line.action == "planned" and line.reason.startswith("reversal"):
            planned[line.transaction_id] = index if line.reason.startswith("reversal (duplicate") else None
        if (line.action, line.source) == ("intent", "reversal") and planned[line.transaction_id] is not None:
            since = record.history[planned[line.transaction_id] : index]
            if not any((one.source, one.status) == ("inquiry", "SUCCESS") for one in since):
                yield line.transaction_id


def only_a_key_that_was_sent_is_resent_and_nothing_is_inherited(record):
    """Rule 19."""
    for each in record.transactions:
        is_unstated = each.origin == "report" and record.story.key != "stated"
        if is_unstated and any(move[:2] == (each.id, "resend") for move in record.story.moves):
            yield each.id, "resent"
        if each.origin in OURS and each.lookup:
            yield each.id, each.lookup


def an_operator_acts_on_what_they_saw(record):
    """Rule 20."""
    for each in record.transactions:
        news = [one.at for one in record.events_of(each) if one.state not in OPEN]
        news += [
            one.at
            for one in record.cases
            if one.transaction_id == each.id and one.reason != "event_undeliverable"
        ]
        for line in record.history_of(each):
            if line.previous_state and line.actor in record.story.previews:
                yield from (
                    (each.id, line.actor) for at in news if record.story.previews[line.actor] < at < line.at
                )
