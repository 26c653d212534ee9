"""Finding the payment that each change is about."""

from collections.abc import Sequence

from ...domain.commands import Cancel, OpenAttempt, Report
from ...domain.evidence import Evidence
from ...domain.model import Payment
from ...domain.placement import belongs_elsewhere, moves_out_of
from ...store import payments
from ...store.database import Database
from .changes import Change

Group = tuple[Payment, list[Change]]


def group_by_payment(database: Database, changes: Sequence[Change]) -> tuple[list[Group], list[Change]]:
    """Each payment with its changes, in order of id; and the changes about no transaction that we know."""
    known = _read(database, changes)
    unplaced = any(change.payment is None for change in changes)
    owners = (
        {each.id: each.payment_id for one in known.values() for each in one.transactions} if unplaced else {}
    )
    groups: dict[str, list[Change]] = {}
    unknown = []
    for change in changes:
        if payment_id := change.payment.id if change.payment else _place(change, known, owners, groups):
            groups.setdefault(payment_id, []).append(change)
        else:
            unknown.append(change)
    return [(known.get(each) or Payment(id=each), groups[each]) for each in sorted(groups)], unknown


def _read(database: Database, changes: Sequence[Change]) -> dict[str, Payment]:
    known: dict[str, Payment] = {}
    payment_ids, transaction_ids = set[str](), set[str]()
    for change in changes:
        if payment := change.payment:
            if payment.version >= known.get(payment.id, payment).version:
                known[payment.id] = payment
            continue
        if change.transaction_id:
            transaction_ids.add(change.transaction_id)
        if isinstance(change.command, Report):
            payment_ids.add(change.command.transaction_id)
        if named := getattr(change.command, "payment_id", None):
            payment_ids.add(named)
    if payment_ids or transaction_ids:
        known |= payments.load(database, payment_ids, transaction_ids)
    return known


def _place(
    change: Change, known: dict[str, Payment], owners: dict[str, str], groups: dict[str, list[Change]]
) -> str | None:
    command = change.command
    if isinstance(command, (OpenAttempt, Cancel)):
        return command.payment_id
    owner, change.leaves = owners.get(command.transaction_id), None
    if isinstance(command, Report) and owner in known and moves_out_of(known[owner], command):
        named = command.payment_id or owner
        if not belongs_elsewhere(command, _kind(named, known, groups)):
            change.leaves = known[owner]
            owner = owners[command.transaction_id] = named
    if owner:
        return owner
    if isinstance(command, Report):
        home = command.payment_id or command.transaction_id
        if home != command.transaction_id and belongs_elsewhere(command, _kind(home, known, groups)):
            home = command.transaction_id
    elif isinstance(command, Evidence) and command.payment_id in known:
        home = command.payment_id
    else:
        return None
    # A later change in this batch may name the same transaction under another payment.
    owners[command.transaction_id] = home
    return home


def _kind(payment_id: str, known: dict[str, Payment], groups: dict[str, list[Change]]) -> str | None:
    if payment_id in known and known[payment_id].transactions:
        return known[payment_id].transactions[0].kind
    reports = (each.command for each in groups.get(payment_id, ()) if isinstance(each.command, Report))
    return next((report.kind for report in reports), None)
