"""What the demo came to, counted from the records and the ledgers."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..sandbox import SandboxServer
from .audit import Audit, Record, audit
from .gateway import Gateway


@dataclass(frozen=True)
class Results:
    # Of the transactions that timed out, and their compensations.
    outcomes: Counter[str]
    phantoms: Sequence[Record]
    resent: int
    compensated: int
    duplicates_reversed: int
    settled_by_file: int
    captures: int
    partly_refunded: int
    returned: int
    audit: Audit


def gather(gateway: Gateway, providers: Mapping[str, SandboxServer]) -> Results:
    records = gateway.records()
    ours = [each for each in records if "origin" in each]
    timed_out = {order.transaction_id for order in gateway.timed_out}
    successes = [each for each in ours if each["state"] == "SUCCESS"]
    sends = Counter(call.transaction_id for each in providers.values() for call in each.calls(kind="send"))
    # The gateway must have been told the truth, as well as our knowing it.
    recorded, told = audit(records, providers), audit(gateway.books().values(), providers)
    return Results(
        outcomes=Counter(each["state"] for each in ours),
        phantoms=[
            each
            for each in successes
            if each["kind"] == "charge"
            and each["transaction_id"] in timed_out
            and sends[each["transaction_id"]] == 1
        ],
        resent=sum(sends[each["transaction_id"]] > 1 for each in successes),
        compensated=sum(each["origin"] == "compensation" for each in successes),
        duplicates_reversed=sum(
            (each["state"], each["reversal_reason"]) == ("REVERSED", "duplicate") for each in ours
        ),
        settled_by_file=sum(each["decided_by"] == "settlement" for each in ours),
        captures=sum(each["kind"] == "capture" for each in successes),
        partly_refunded=sum(bool(each["returned_minor"]) for each in successes),
        returned=sum(each["reversal_reason"] == "returned" for each in ours),
        audit=Audit(sorted({*recorded.differences, *told.differences}), recorded.double_charges),
    )
