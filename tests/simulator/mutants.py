"""Each money rule's clauses, and the edit that takes each away. mutations.py tries them."""

from typing import NamedTuple


class Mutant(NamedTuple):
    rule: str
    without: str
    # Under payments_worker/. `old` must occur there exactly once.
    path: str
    old: str
    new: str


def _of(rule, *edits):
    return [Mutant(rule, without, f"{path}.py", old, new) for without, path, old, new in edits]


ATTEMPTS, COMPENSATION, DECIDE = "domain/attempts", "domain/compensation", "domain/decide"
RENEWALS, REPORTS, REVERSALS = "domain/renewals", "domain/reports", "domain/reversals"
SCHEDULE, SENDS, TRANSITIONS = "domain/schedule", "domain/sends", "domain/transitions"

MUTANTS = [
    *_of(
        "1",
        (
            "no answer changes nothing",
            TRANSITIONS,
            "    if source is Source.INQUIRY or source is Source.OPERATOR:\n",
            "    if status is Status.NO_ANSWER and source is Source.RESEND:\n        return Status.FAILED\n"
            "    if source is Source.INQUIRY or source is Source.OPERATOR:\n",
        ),
        (
            "a reply is about our reference",
            "providers/http/adapter",
            "read_reply(reply, expected)",
            "read_reply(reply, None)",
        ),
    ),
    *_of(
        "2",
        ("the focused case", SCHEDULE, "decision.open_case(transaction, CaseReason.FOCUSED, detail)", "pass"),
        ("focused inquiries", SCHEDULE, "(in_schedule or in_focus)", "in_schedule"),
        (
            "only the focused case closes itself",
            TRANSITIONS,
            "reason, resolution = CaseReason.FOCUSED,",
            "reason, resolution = None,",
        ),
    ),
    *_of(
        "3",
        ("two not-founds", TRANSITIONS, "        and second_in_a_row\n", ""),
        ("in a row", TRANSITIONS, "        progress.not_found_at = None\n", "        pass\n"),
        ("not_found_after", TRANSITIONS, "quiet_since + policy.not_found_after", "quiet_since"),
        (
            "counted from when it began",
            TRANSITIONS,
            "and began_at >= quiet_since +",
            "and decision.now >= quiet_since +",
        ),
        (
            "counted from our last send",
            TRANSITIONS,
            "sends.quiet_since(transaction)",
            "transaction.reported_at",
        ),
        (
            "counted from a late report",
            REPORTS,
            "        _count_from_report(decision, known, report)\n",
            "        pass\n",
        ),
        (
            "the horizon",
            TRANSITIONS,
            "        and not policy.is_forgotten(transaction, decision.now)\n",
            "",
        ),
        ("never acknowledged", TRANSITIONS, "        and not progress.acknowledged\n", ""),
        (
            "rechecks",
            TRANSITIONS,
            "if source is Source.OPERATOR or transaction.has_no_record:",
            "if source is Source.OPERATOR:",
        ),
        (
            "the last recheck's case",
            SCHEDULE,
            "decision.open_case(transaction, CaseReason.RECHECK_UNANSWERED, detail)",
            "pass",
        ),
        ("transfers need not_found_is_final", TRANSITIONS, "(policy.not_found_is_final and not", "(not"),
        ("transfers need every send ended", TRANSITIONS, " and not progress.sends_without_end", ""),
    ),
    *_of(
        "4",
        (
            "the amount matches",
            TRANSITIONS,
            "elif answer.amount_minor not in (None, transaction.amount_minor):",
            "elif False:",
        ),
        (
            "the currency matches",
            TRANSITIONS,
            "if answer.currency not in (None, transaction.currency):",
            "if False:",
        ),
    ),
    *_of(
        "5",
        (
            "outcomes only move up",
            TRANSITIONS,
            "elif _RANKS[state] > _RANKS[transaction.state] or",
            "elif True or",
        ),
        (
            "PROCESSING is stale after an outcome",
            TRANSITIONS,
            "if transaction.state is State.TIMEOUT:",
            "if transaction.state is not State.PENDING:",
        ),
        (
            "FAILED after SUCCESS has a case",
            TRANSITIONS,
            "decision.open_case_once(transaction, CaseReason.FAILED_AFTER_SUCCESS, decision.detail)",
            "pass",
        ),
        (
            "PROCESSING reopens no_record",
            TRANSITIONS,
            "is State.PENDING or transaction.has_no_record:",
            "is State.PENDING:",
        ),
        ("the provider overrules an operator", TRANSITIONS, "elif overrules:", "elif False:"),
    ),
    *_of(
        "6",
        ("a late success applies", TRANSITIONS, "    State.FAILED: 2,\n", "    State.FAILED: 3,\n"),
        ("a late success has a case", TRANSITIONS, "        if late:\n", "        if False:\n"),
        ("a duplicate is reversed", REVERSALS, "return ReversalReason.DUPLICATE", "return None"),
        (
            "only a standing success makes a duplicate",
            "domain/model",
            "self.state is State.SUCCESS and self.progress.reversal is None",
            "self.state is State.SUCCESS",
        ),
        ("a success after a cancel is reversed", REVERSALS, "return ReversalReason.CANCELLED", "return None"),
        (
            "a cancel reverses a success",
            DECIDE,
            "reversals.judge_success(decision, transaction, late=False)",
            "pass",
        ),
        (
            "a cancel alone makes its payment known",
            REPORTS,
            "elif payment.cancelled_at and",
            "elif False and",
        ),
        ("late_success = reverse", REVERSALS, "return ReversalReason.LATE", "return None"),
        ("reversing is not announced as succeeded", REVERSALS, "EventType.REVERSING", "EventType.SUCCEEDED"),
        (
            "a duplicate needs its twin to the last",
            REVERSALS,
            "orphaned = _lost_its_twin(decision, transaction)",
            "orphaned = False",
        ),
        (
            "two kept successes have a case",
            REVERSALS,
            "decision.open_case_once(transaction, CaseReason.PAID_TWICE, detail)",
            "pass",
        ),
    ),
    *_of(
        "7",
        (
            "the intent is committed",
            "services/work/calls",
            "if change.transaction_id not in hold.taken])",
            "if change.transaction_id not in hold.taken], dry_run=True)",
        ),
        (
            "a call under way holds off the next",
            "domain/intents",
            "decision.now + deadline + WRITE_MARGIN",
            "decision.now",
        ),
        (
            "after a crash, inquire first",
            REVERSALS,
            "_check_at(decision, transaction, progress.busy_until or decision.now)",
            "pass",
        ),
        (
            "a reversal is repeated",
            REVERSALS,
            "if idle and in_time:",
            "if idle and not progress.reversals_sent:",
        ),
        (
            "a refused reversal has a case",
            REVERSALS,
            "decision.open_case(transaction, CaseReason.REVERSAL_REFUSED, detail)",
            "pass",
        ),
        (
            "an impossible reversal has a case",
            REVERSALS,
            "CaseReason.REVERSAL_IMPOSSIBLE, detail)\n        return\n",
            "CaseReason.LATE_SUCCESS, detail)\n        return\n",
        ),
        (
            "an unconfirmed reversal has a case",
            REVERSALS,
            "decision.open_case_once(transaction, CaseReason.REVERSAL_UNCONFIRMED, detail)",
            "pass",
        ),
        ("a refusal leaves an earlier reversal in doubt", REVERSALS, "progress.reversals_sent > 1", "False"),
        ("an unrecorded send has a case", DECIDE, "    sends.watch_unrecorded,\n", ""),
        (
            "a send that ends too late has a case",
            SENDS,
            "if _may_have_outlived_its_key(decision, transaction, evidence):",
            "if False:",
        ),
    ),
    *_of(
        "8",
        (
            "the provider honours keys",
            "domain/policy",
            "idempotency_window is None:\n            return None",
            "idempotency_window is None:\n            return transaction.sent_at + timedelta(days=1)",
        ),
        (
            "the key is alive",
            SENDS,
            "min(key_holds_until, transaction.sent_at + policy.resend_within)",
            "transaction.sent_at + policy.resend_within",
        ),
        ("the key outlives the journey", SENDS, "key_expires_at - margin", "key_expires_at"),
        ("resend_limit", SENDS, " or progress.resends >= policy.resend_limit", ""),
        (
            "resend_within",
            "services/policies",
            "resend_within=settings.resend_within,",
            "resend_within=settings.resend_within * 100,",
        ),
        ("not cancelled", SENDS, "return not decision.payment.cancelled_at and not any(", "return not any("),
        (
            "not paid by another",
            SENDS,
            " or other.state is State.SUCCESS or other.progress.announced_success",
            "",
        ),
        ("no other attempt open", SENDS, "other.is_open or other.state", "other.state"),
        (
            "at once only after a connection timeout",
            REPORTS,
            "report.timeout_type is TimeoutType.CONNECTION and ",
            "",
        ),
        (
            "the quiet period",
            SENDS,
            "quiet_until = quiet_since(transaction) + resend_after",
            "quiet_until = quiet_since(transaction)",
        ),
        (
            "only after a not-found",
            SENDS,
            "answer.status is Status.NOT_FOUND and transaction.state",
            "transaction.state",
        ),
        ("the request is erased", DECIDE, "    sends.erase_requests,\n", ""),
    ),
    *_of(
        "9",
        (
            "unknown blocks",
            ATTEMPTS,
            "if state in (PaymentState.BLOCKED, PaymentState.ATTEMPTING):",
            "if False:",
        ),
        ("a success blocks", ATTEMPTS, "if state is PaymentState.AUTHORISED or any(", "if any("),
        ("a cancel blocks", ATTEMPTS, "if state is PaymentState.CANCELLED:", "if False:"),
        ("a hard decline bars the method", ATTEMPTS, "if use.declined_hard or any(", "if False and any("),
        ("the budget", ATTEMPTS, "if request.origin is not Origin.RENEWAL and earlier:", "if False:"),
        (
            "compensation needs a soft failure",
            COMPENSATION,
            "failed.decline_class is DeclineClass.SOFT or",
            "failed.decline_class or",
        ),
        (
            "compensation needs a reversal of ours",
            COMPENSATION,
            "(gave_up and failed.progress.reversals_sent)",
            "failed.state is State.REVERSED",
        ),
        (
            "compensation within resend_within",
            COMPENSATION,
            " or decision.now >= decision.payment.transactions[0].sent_at + policy.resend_within",
            "",
        ),
        ("compensation through an untried provider", COMPENSATION, "        and name not in tried\n", ""),
        (
            "compensation with its own request",
            COMPENSATION,
            "request.sealed_request = request.sealed_alternates.pop(provider)",
            "request.sealed_request = request.sealed_request or request.sealed_alternates.pop(provider)",
        ),
        (
            "an unsent attempt is withdrawn",
            SENDS,
            "    if not _is_only_chance(decision, transaction):\n",
            "    if False:\n",
        ),
        (
            "a failed compensation has a case",
            COMPENSATION,
            "decision.open_case(failed, CaseReason.COMPENSATION_FAILED, detail)",
            "pass",
        ),
        (
            "the card schemes' limits",
            ATTEMPTS,
            "return max(ends) if ends and max(ends) > now else None",
            "return None",
        ),
    ),
    *_of(
        "10",
        (
            "the signature",
            "providers/http/callbacks",
            "if not self._is_authentic(headers, body):",
            "if False:",
        ),
        (
            "an unsigned callback is a hint",
            "providers/http/callbacks",
            "if not self.is_believed:",
            "if False:",
        ),
        (
            "a success needs its amount",
            TRANSITIONS,
            "if status is Status.SUCCESS and evidence.answer.amount_minor is None:",
            "if False:",
        ),
        (
            "an early callback waits",
            "services/inbound/evidence",
            "inbox.add(core.database, evidence, now, now + RETRY_AFTER))",
            "[inbox.Letter(0, each, now) for each in evidence])",
        ),
        (
            "a provider speaks only for itself",
            DECIDE,
            "if evidence.provider in (None, transaction.provider):",
            "if True:",
        ),
    ),
    *_of(
        "11",
        (
            "a change is told once",
            TRANSITIONS,
            "    decision.outcome = Outcome.REPEATED\n",
            "    decision.outcome = Outcome.REPEATED\n"
            "    if transaction.stands:\n        decision.announce(EventType.SUCCEEDED, transaction)\n",
        ),
        (
            "a failed push is repeated",
            "services/work/delivery",
            'return delivered, f"HTTP {reply.status}"',
            "continue",
        ),
        (
            "an undeliverable event has a case",
            "services/work/delivery",
            "cases.append(_undeliverable(stuck, error))",
            "pass",
        ),
    ),
    *_of(
        "12",
        (
            "a mismatch outlives its resolution",
            TRANSITIONS,
            "(CaseReason.AMOUNT_MISMATCH, CaseReason.CURRENCY_MISMATCH)",
            "()",
        ),
        (
            "a forgotten transaction confirms nothing",
            SCHEDULE,
            "return policy.is_forgotten(transaction, at) and",
            "return False and",
        ),
        (
            "a resolution is rechecked",
            TRANSITIONS,
            "if source is Source.OPERATOR or transaction.has_no_record:",
            "if transaction.has_no_record:",
        ),
        (
            "no compensation of a transfer on an operator's word",
            COMPENSATION,
            " or (each.decided_by is Source.OPERATOR and each.kind is not Kind.CHARGE)",
            "",
        ),
        (
            "no reversal of another attempt on an operator's word",
            REVERSALS,
            "        and other.decided_by is not Source.OPERATOR\n",
            "",
        ),
    ),
    *_of(
        "guards",
        (
            "the version guard",
            "store/writes",
            "            WHERE stored.version = excluded.version - 1\n",
            "",
        ),
        (
            "the lock across a call that moves money",
            "services/work/calls",
            "if change.transaction_id not in hold.taken])",
            "])",
        ),
        (
            "observe moves no money",
            "services/policies",
            "mode=standing.mode or policy.mode,",
            "mode=Mode.PAUSED if standing.mode is Mode.PAUSED else policy.mode,",
        ),
    ),
]
