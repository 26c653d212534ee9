"""Reading the payments that a batch of changes is about."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ...domain.commands import Command
from ...domain.model import Payment
from ...domain.placement import ids_to_read, place
from ...store import payments
from ...store.database import Database
from .changes import Change


@dataclass(slots=True)
class Group:
    payment: Payment
    changes: list[Change] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)
    # The payments that its reports take their transactions out of.
    emptied: list[Payment] = field(default_factory=list)


def group_by_payment(
    database: Database, changes: Sequence[Change], at_hand: Mapping[int, Payment]
) -> tuple[list[Group], list[Change]]:
    """The groups in order of id, and the changes about no transaction that we know.

    `at_hand` has the payments that need no reading, by the `id` of the change.
    """
    known: dict[str, Payment] = {}
    for payment in at_hand.values():
        if payment.version >= known.get(payment.id, payment).version:
            known[payment.id] = payment
    unplaced = [change for change in changes if id(change) not in at_hand]
    if unplaced:
        wanted = [ids_to_read(change.command) for change in unplaced]
        known |= payments.load(
            database, *({key for ids in side for key in ids} for side in zip(*wanted, strict=True))
        )
    placements = iter(place([change.command for change in unplaced], known) if unplaced else ())
    groups: dict[str, Group] = {}
    unknown = []
    for change in changes:
        command, read = change.command, at_hand.get(id(change))
        payment_id, leaves = (read.id, None) if read else next(placements) or (None, None)
        if payment_id is None:
            unknown.append(change)
            continue
        if payment_id not in groups:
            groups[payment_id] = Group(known.get(payment_id) or Payment(id=payment_id))
        group = groups[payment_id]
        if leaves:
            command = replace(command, moved=leaves.transactions[0])
            group.emptied.append(leaves)
        group.changes.append(change)
        group.commands.append(command)
    return [groups[each] for each in sorted(groups)], unknown
