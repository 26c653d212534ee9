"""Rules 10 to 12, and what guards every write and call."""

from .mutant import of

MUTANTS = [
    *of(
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
        ("a success needs its amount", "domain/learning", "        status = Status.HINT\n", "        pass\n"),
        ("an early callback waits", "services/inbound/evidence", "now + waits if waits else None", "now"),
        (
            "a provider speaks only for itself",
            "domain/decide",
            "if evidence.provider not in (None, transaction.provider):",
            "if False:",
        ),
    ),
    *of(
        "11",
        (
            "a change is told once",
            "domain/learning",
            "    is_repeat = status in _OUTCOMES",
            "    if transaction.stands and status is Status.SUCCESS and not is_change:\n"
            "        decision.announce(outcomes.EventType.SUCCEEDED, transaction)\n"
            "    is_repeat = status in _OUTCOMES",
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
    *of(
        "12",
        (
            "a mismatch outlives its resolution",
            "domain/resolutions",
            "decision.allow_cases_again(transaction, *outcomes.CONDITIONS, CaseReason.MOVEMENT_UNDONE)",
            "pass",
        ),
        (
            "a forgotten transaction confirms nothing",
            "domain/inquiries",
            "return policy.is_forgotten(transaction, at) and",
            "return False and",
        ),
        (
            "a resolution is rechecked",
            "domain/outcomes",
            "if source is Source.OPERATOR or transaction.has_no_record or",
            "if transaction.has_no_record or",
        ),
        (
            "no compensation of a transfer on an operator's word",
            "domain/compensation",
            " or (each.decided_by is Source.OPERATOR and each.kind is not Kind.CHARGE)",
            "",
        ),
        (
            "no reversal of another attempt on an operator's word",
            "domain/duplicates",
            "(Source.OPERATOR, Source.OPERATION)",
            "(Source.OPERATION,)",
        ),
    ),
    *of(
        "guards",
        ("the version guard", "store/writes", "        WHERE stored.version = excluded.version - 1\n", ""),
        (
            "the lock across a call that moves money",
            "services/work/calls",
            " if change.transaction_id not in locks.refused]",
            "]",
        ),
        (
            "observe moves no money",
            "services/policies",
            "mode=state.mode or policy.mode,",
            "mode=Mode.PAUSED if state.mode is Mode.PAUSED else policy.mode,",
        ),
    ),
]
