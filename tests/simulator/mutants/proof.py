"""Rules 16 to 20."""

from .mutant import of

MUTANTS = [
    *of(
        "16",
        (
            "equal amounts",
            "domain/duplicates",
            "if (extra.kind, extra.amount_minor, extra.currency)"
            " != (kept.kind, kept.amount_minor, kept.currency):",
            "if False:",
        ),
        (
            "one merchant",
            "domain/duplicates",
            '(("merchant_id", "merchants"), ("order_id", "orders"))',
            '(("order_id", "orders"),)',
        ),
        (
            "one order",
            "domain/duplicates",
            '(("merchant_id", "merchants"), ("order_id", "orders"))',
            '(("merchant_id", "merchants"),)',
        ),
        (
            "a real payment id",
            "domain/duplicates",
            "if len(attempts) > 1 and payment.id.strip().lower() in _NO_IDS:",
            "if False:",
        ),
        (
            "two ids at the provider",
            "domain/duplicates",
            "if is_named and extra.provider_reference == kept.provider_reference:",
            "if False:",
        ),
        ("the kept one is uncontested", "domain/duplicates", "if kept.contested:", "if False:"),
        (
            "as much is left of the kept one",
            "domain/duplicates",
            "if kept.paid_minor - kept.returned_minor < extra.paid_minor - extra.returned_minor:",
            "if False:",
        ),
        (
            "the kept one is not only held",
            "domain/duplicates",
            "if kept.captured is False and extra.captured is not False:",
            "if False:",
        ),
        (
            "the kept one is confirmed",
            "domain/reversals",
            "    inquiries.keep_confirming(decision, kept)\n    return False",
            "    return True",
        ),
        (
            "confirmed just now",
            "domain/reversals",
            "max(reversing.committed_at, decision.now - duplicates.CONFIRMED_FOR)",
            "reversing.committed_at",
        ),
    ),
    *of(
        "17",
        (
            "a not-found waits for a control",
            "services/work/holds",
            "    if control is None:\n        most, since = 0 if is_blind else BELIEVED_WITHOUT_CONTROL,",
            "    if True:\n        most, since = 10**9,",
        ),
        (
            "a control that is not found is no proof",
            "domain/lookups",
            "found = status is not Status.NOT_FOUND",
            "found = True",
        ),
        (
            "the question begins after them",
            "services/work/holds",
            "if found_at > missed_at and group.oldest_at <= found_at:\n"
            "        ids = holds.members(core.database, group, found_at, BATCH)",
            "if found_at > missed_at:\n"
            "        found_at = core.clock.now()\n"
            "        ids = holds.members(core.database, group, found_at, BATCH)",
        ),
        (
            "a control of the same kind",
            "domain/lookups",
            "Lookup(transaction.provider, account, transaction.kind)",
            "Lookup(transaction.provider, account, type(transaction.kind).CHARGE)",
        ),
        (
            "fresh inquiries after blindness",
            "domain/not_found",
            "if doubting.hold is not Hold.CONTROL or was_doubted:",
            "if False:",
        ),
        (
            "only 20 without a control",
            "services/work/holds",
            "BELIEVED_WITHOUT_CONTROL = 20",
            "BELIEVED_WITHOUT_CONTROL = 10**9",
        ),
    ),
    *of(
        "18",
        ("the brake", "services/work/holds", "0 if group.provider in braked else brake.reversals", "10**9"),
        (
            "the brake holds until it is released",
            "services/work/holds",
            "0 if group.provider in braked else brake.reversals",
            "brake.reversals",
        ),
        (
            "late successes are braked",
            "domain/reversals",
            "(ReversalReason.DUPLICATE, ReversalReason.LATE)",
            "(ReversalReason.DUPLICATE,)",
        ),
        (
            "a cancel is not braked",
            "domain/reversals",
            "ReversalPhase.BRAKED) and _is_cancelled(decision):",
            "ReversalPhase.BRAKED) and False:",
        ),
    ),
    *of(
        "19",
        ("a known key", "domain/sends", " or not transaction.key_is_known", ""),
        (
            "our attempt inherits no name",
            "domain/requests",
            "if transaction.origin not in OUR_ATTEMPTS:",
            "if True:",
        ),
    ),
    *of(
        "20",
        (
            "the version that was seen",
            "domain/resolutions",
            "if command.version not in (None, transaction.version):",
            "if False:",
        ),
        ("an amount is a new version", "domain/outcomes", "    after.version += 1\n", ""),
    ),
]
