"""What the merchant, the customer, a bank or time does to a success, without a call from the gateway."""

from payments_worker.sandbox.bank import Bank
from payments_worker.sandbox.ledger import Execution, Ledger, leading
from payments_worker.sandbox.options import Incident, SandboxError, Target


def befall(bank: Bank, transaction_id: str, incident: Incident, target: Target, now: float) -> None:
    ledger, execution = bank.ledger, leading(bank.named(transaction_id, target.provider_reference))
    if execution is None:
        raise SandboxError(f"{transaction_id!r} has no such execution in the ledger: seed or send it first")

    def amount(room: int, needs: str) -> int:
        if not room:
            raise SandboxError(f"{incident} needs {needs}, and {transaction_id!r} has none")
        if (target.amount_minor or 0) > room:
            raise SandboxError(f"amount_minor is more than the {room} that {incident} can move")
        return target.amount_minor or room

    taken = execution.standing_minor - execution.held_minor
    undisputed_charge = taken if execution.kind == "charge" and not execution.disputed else 0
    match incident:
        case "refund":
            ledger.refund_by_hand(execution, amount(undisputed_charge, "an undisputed, captured charge"), now)
        case "fail_refund" if execution.kind == "refund":
            if amount(taken, "a refund that succeeded") < taken:
                raise SandboxError("a refund fails as a whole: leave out amount_minor")
            ledger.fail_refund(execution, taken, now)
        case "fail_refund":
            ledger.fail_refund(
                execution, amount(_refunded_by_hand(ledger, execution), "a refund by hand"), now
            )
        case "bank_return":
            paid = taken if execution.kind == "transfer" else undisputed_charge
            ledger.take_back(execution, amount(paid, "a transfer or an undisputed, captured charge"), now)
        case "expire":
            ledger.reverse(execution, now, amount(execution.held_minor, "a hold"))
        case "open_dispute":
            amount(undisputed_charge, "an undisputed, captured charge")
            execution.disputed = True
        case "win_dispute" | "lose_dispute":
            at_stake = amount(taken if execution.disputed else 0, "an open dispute")
            execution.disputed = False
            if incident == "lose_dispute":
                ledger.take_back(execution, at_stake, now)
        case _:
            raise SandboxError(f"{incident!r} is not an incident")
    bank.announce(execution, now)


def _refunded_by_hand(ledger: Ledger, charge: Execution) -> int:
    signs = {"refund": 1, "failed_refund": -1}
    return sum(
        signs.get(each.kind, 0) * each.amount_minor
        for each in ledger.movements(charge.transaction_id)
        if each.provider_reference == charge.provider_reference
    )
