"""The rules' own clauses, checked in the history. Breaking one loses money only with bad luck as well."""

from collections import Counter
from itertools import pairwise

from payments_worker.sandbox.ledger import request_digest

from .record import OPEN, OURS, SENDS
from .sorts import MINUTE, SORTS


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


def only_the_focused_case_closes_itself(record):
    helped = {line.transaction_id for line in record.history if line.source == "operator"}
    for case in record.cases:
        # A later settlement file may explain what an earlier one found.
        explicable = case.reason in ("focused", "missing", "duplicate", "settled_but_reversed")
        if not (case.is_open or explicable or case.transaction_id in helped):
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


def a_failed_compensation_has_a_case(record):
    for each in record.transactions:
        first = next((event for event in record.events_of(each) if event.state not in OPEN), None)
        if each.origin == "compensation" and first and first.type == "failed" and first.code != "not_sent":
            needed = first.payment_state not in ("authorised", "cancelled")
            if needed and "compensation_failed" not in record.cases_ever(each):
                yield each.id
