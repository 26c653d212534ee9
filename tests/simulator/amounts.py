"""Rule 13: what our records and events say was paid and returned, against the ledgers."""

from .record import DOUBTS, OPEN, UNDONE_REVERSALS, Excused

_BACK = ("reversal", "release", "return")


def no_event_tells_of_money_that_had_not_moved(record):
    for each in record.transactions:
        own = record.movements(each)
        by_operations = [one for one in record.operations_on(each) if one.kind == "refund"]
        for event in record.events_of(each):
            so_far = [one for one in (*own, *by_operations) if one.at <= event.at + 1]
            back = [
                one for one in so_far if one.kind in _BACK or (one.kind, each.kind) == ("refund", "charge")
            ]
            paid = sum(one.amount_minor for one in so_far if one.kind in (each.kind, "hold"))
            is_empty = event.type == "succeeded" and not event.paid_minor
            if (
                is_empty
                or event.paid_minor > paid
                or event.returned_minor > sum(one.amount_minor for one in back)
            ):
                yield _on_whose_word(record, each, event.at) or (each.id, event)
                break


def once_healed_the_amounts_are_the_ledgers_or_have_a_case(record):
    for each in record.transactions:
        true = record.ledger(each).amounts(each.id)
        held = each.paid_minor - each.returned_minor if each.captured is False else 0
        if each.captured is None and each.decided_by == "operator":
            # A resolution does not say whether the money is held or taken, and nor do we.
            held = true.held_minor
        ours, theirs = (
            (each.paid_minor, held, each.returned_minor),
            (true.paid_minor, true.held_minor, true.returned_minor),
        )
        if ours != theirs and not record.open_cases(each) & (DOUBTS | UNDONE_REVERSALS):
            yield record.why_unknowable(each) or (each.id, ours, theirs)


def the_gateway_is_told_the_amounts_that_we_have(record):
    for each in record.transactions:
        for last in record.events_of(each)[-1:]:
            told, ours = (last.paid_minor, last.returned_minor), (each.paid_minor, each.returned_minor)
            # One that is being reversed gets its amounts with `reversed`, or has a case.
            if each.stands and told != ours:
                yield each.id, told, ours


def a_mismatch_is_never_taken_for_success(record):
    for each in record.transactions:
        approved = {one.amount_minor for one in record.executions(each)}
        if approved and each.amount_minor not in approved and each.state == "SUCCESS" and not each.contested:
            yield from [] if _on_whose_word(record, each, float("inf")) else [each.id]


def money_that_is_taken_back_has_a_case(record):
    for each in record.transactions:
        was_returned = record.ledger(each).status(each.id) == "RETURNED"
        if was_returned and each.state == "REVERSED" and "returned" not in record.cases_ever(each):
            yield each.id


def an_open_dispute_is_told_and_an_ended_one_leaves_no_doubt(record):
    for each in record.transactions:
        disputed = [one.disputed for one in record.executions(each)]
        if disputed == [True] and each.stands and not (each.contested and "contested" in record.told(each)):
            yield record.why_unknowable(each) or (each.id, "not contested")
        if disputed in ([False], [None]) and each.state not in OPEN and each.contested:
            (execution,) = record.executions(each)
            if (execution.status, execution.amount_minor) == ("SUCCESS", each.amount_minor):
                yield each.id, "still contested"


def _on_whose_word(record, transaction, at):
    for each in (record, *record.operations()):
        own = record.history_of(transaction) if each is record else each.history
        if any(line.source == "operator" and line.action == "evidence" and line.at <= at for line in own):
            return Excused("event: its amounts were an operator's word")
        if any(key == transaction.id or each is not record for key, _ in each.story.misfiled):
            return Excused("event: its amounts were from a wrong file")
    return None
