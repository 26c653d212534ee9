"""Rules 13 to 15."""

from .mutant import of

MUTANTS = [
    *of(
        "13",
        (
            "a part that goes back leaves it SUCCESS",
            "domain/books/executions",
            "is_gone = all_of_it or 0 < paid <= returned",
            "is_gone = all_of_it or 0 < returned",
        ),
        (
            "parts add up",
            "domain/books/executions",
            "sums.get(key, 0) + (entry.amount_minor or 0)",
            "max(sums.get(key, 0), entry.amount_minor or 0)",
        ),
        (
            "two witnesses are not added",
            "domain/books/executions",
            "max(sums.values(), default=0)",
            "sum(sums.values())",
        ),
        (
            "the same news counts once",
            "domain/books/entering",
            "elif entry not in books and replace(entry, dismissed=True) not in books:",
            "else:",
        ),
        (
            "evidence changes only its execution",
            "domain/books/executions",
            "named.setdefault(entry.execution, [])",
            "named.setdefault(None, [])",
        ),
        (
            "an undone movement no longer counts",
            "domain/books/executions",
            " and each.movement_id not in undone",
            "",
        ),
        (
            "an undone movement has a case",
            "domain/learning",
            "if answer.undone or any(each.undone for each in answer.others):",
            "if False:",
        ),
        (
            "money taken back has a case",
            "domain/outcomes",
            "decision.open_case(after, CaseReason.RETURNED, detail)",
            "pass",
        ),
        (
            "a part that goes back is told",
            "domain/outcomes",
            "decision.announce(EventType.PARTLY_RETURNED, after)",
            "pass",
        ),
        (
            "two executions have a case",
            "domain/outcomes",
            "if balance.times_paid > 1 and not (reversing and reversing.is_partial):",
            "if False:",
        ),
        (
            "only a vouched execution is reversed",
            "domain/duplicates",
            "kept.separate and extra.separate and ",
            "",
        ),
        ("a dispute contests", "domain/books/balance", "if Movement.DISPUTED in movements:", "if False:"),
        (
            "a success that is no longer found is contested",
            "domain/learning",
            "if lookups.should_be_found(decision, transaction, began_at):",
            "if False:",
        ),
        (
            "only a later inquiry contests",
            "domain/learning",
            " and evidence.version == transaction.version",
            "",
        ),
        ("the gateway is told of a doubt", "domain/decide", "    outcomes.tell_doubt,\n", ""),
        (
            "a doubt ends with its cause",
            "domain/books/entering",
            "without(transaction.books, lambda each: each.movement in DOUBTS)",
            "transaction.books",
        ),
        (
            "late, whatever came between",
            "domain/outcomes",
            "late = transaction.told.failed",
            "late = transaction.told.failed and not was_open",
        ),
    ),
    *of(
        "14",
        (
            "an operation is a payment of its own",
            "domain/placement",
            "return kind not in OPERATIONS and (payment_kind in (None, kind) or payment_kind in OPERATIONS)",
            "return True",
        ),
        (
            "its failure invites no charge",
            "domain/payment_state",
            "if last.is_operation or last.taken_back",
            "if last.taken_back",
        ),
        (
            "evidence keeps to its kind",
            "domain/decide",
            "elif kind not in (None, transaction.kind):",
            "elif False:",
        ),
        (
            "an answer keeps to its kind",
            "domain/learning",
            "if evidence.answer.kind not in (None, transaction.kind):",
            "if False:",
        ),
        (
            "an operation counts in its charge",
            "domain/outcomes",
            "operations.tell_charge(decision, before, transaction)",
            "pass",
        ),
    ),
    *of(
        "15",
        ("pending has no case", "domain/inquiries", "if has_ended and decision.now < due_by:", "if False:"),
        (
            "pending becomes overdue",
            "domain/inquiries",
            "if has_ended and decision.now < due_by:",
            "if has_ended:",
        ),
        ("pending is told once", "domain/inquiries", "if not transaction.told.pending:", "if True:"),
        (
            "expected_by",
            "domain/inquiries",
            "transaction.expected_by or transaction.inquiring.expected_by",
            "transaction.inquiring.expected_by",
        ),
        (
            "the adapter's date",
            "domain/inquiries",
            "transaction.expected_by or transaction.inquiring.expected_by",
            "transaction.expected_by",
        ),
        (
            "an accepted reversal is pending",
            "domain/reversals",
            "(policy.pending_within if is_pending else policy.focus_after)",
            "policy.focus_after",
        ),
    ),
]
