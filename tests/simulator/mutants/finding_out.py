"""Rules 1 to 5."""

from .mutant import of

MUTANTS = [
    *of(
        "1",
        (
            "no answer changes nothing",
            "domain/learning",
            "    if source in _SENDS:\n        return Status.HINT if",
            "    if status is Status.NO_ANSWER and source is Source.RESEND:\n"
            "        return Status.FAILED\n"
            "    if source in _SENDS:\n"
            "        return Status.HINT if",
        ),
        (
            "a reply is about our reference",
            "providers/http/reading",
            "if reference is not None and scalar(reference) != expected:",
            "if False:",
        ),
    ),
    *of(
        "2",
        (
            "the focused case",
            "domain/inquiries",
            "decision.open_case(transaction, CaseReason.FOCUSED, detail)",
            "pass",
        ),
        (
            "focused inquiries",
            "domain/inquiries",
            "elif transaction.focused or inquiring.phase",
            "elif inquiring.phase",
        ),
        (
            "only the focused case closes itself",
            "domain/inquiries",
            "decision.close_case(transaction, CaseReason.FOCUSED, resolution)",
            "for reason in CaseReason:\n            decision.close_case(transaction, reason, resolution)",
        ),
    ),
    *of(
        "3",
        ("two not-founds", "domain/not_found", "closes = second_in_a_row and ", "closes = "),
        ("in a row", "domain/learning", "        inquiries.forget_not_found(transaction)\n", ""),
        ("not_found_after", "domain/not_found", " + policy.not_found_after", ""),
        (
            "counted from when it began",
            "domain/not_found",
            "began_at >= sends.quiet_since",
            "decision.now >= sends.quiet_since",
        ),
        (
            "counted from our last send",
            "domain/not_found",
            "began_at >= sends.quiet_since(transaction)",
            "began_at >= transaction.reported_at",
        ),
        (
            "counted from a late report",
            "domain/reports",
            "        _count_from_report(decision, known, report)\n",
            "        pass\n",
        ),
        (
            "the horizon",
            "domain/not_found",
            "        and not policy.is_forgotten(transaction, decision.now)\n",
            "",
        ),
        ("never acknowledged", "domain/learning", "        transaction.acknowledged = True\n", ""),
        (
            "rechecks",
            "domain/outcomes",
            "if source is Source.OPERATOR or transaction.has_no_record or",
            "if source is Source.OPERATOR or",
        ),
        (
            "the last recheck's case",
            "domain/inquiries",
            "decision.open_case(transaction, CaseReason.RECHECK_UNANSWERED, detail)",
            "pass",
        ),
        ("transfers need not_found_is_final", "domain/not_found", "policy.not_found_is_final and not", "not"),
        (
            "transfers need every send ended",
            "domain/not_found",
            " and not transaction.sending.without_end",
            "",
        ),
    ),
    *of(
        "4",
        (
            "the amount matches",
            "domain/books/executions",
            "(entry.amount_minor, entry.currency) == (",
            "(amount_minor, entry.currency) == (",
        ),
        (
            "the currency matches",
            "domain/books/entering",
            "None if answer.currency == transaction.currency else answer.currency",
            "None",
        ),
    ),
    *of(
        "5",
        (
            "outcomes only move up",
            "domain/books/balance",
            "    if balance.times_paid:\n",
            "    if balance.times_paid and not balance.doubt:\n",
        ),
        (
            "PROCESSING is stale after an outcome",
            "domain/books/balance",
            "        and not (ended and (each.execution is None or ended & {each.execution, None}))\n",
            "",
        ),
        ("FAILED after SUCCESS has a case", "domain/learning", "[Entry(Movement.DENIED)]", "[]"),
        (
            "PROCESSING reopens no_record",
            "domain/outcomes",
            "elif balance.state is State.PROCESSING and transaction.state is not State.PROCESSING:",
            "elif False:",
        ),
        (
            "the provider overrules an operator",
            "domain/learning",
            "    overrule_operator(transaction, answer, source)\n",
            "",
        ),
    ),
]
