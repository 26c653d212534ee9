"""What the provider does with a request that reaches it: keys, execution, look-up, list and reversal."""

import hashlib
from collections.abc import Callable
from functools import partial
from itertools import islice

from msgspec import Struct

from payments_worker.sandbox import replies
from payments_worker.sandbox.callbacks import Outbox
from payments_worker.sandbox.fate import Fate
from payments_worker.sandbox.ledger import Execution, Ledger, leading
from payments_worker.sandbox.options import OPERATIONS, Faults, Listing, Order, Script, Seed, Settings
from payments_worker.sandbox.replies import Response
from payments_worker.sandbox.timeline import Timeline

DO_NOT_HONOUR = "05"
INVALID_TRANSACTION = "12"
INVALID_AMOUNT = "13"
NO_SUCH_ORIGINAL = "25"
PAGE_MAX = 100


class _KeyUse(Struct, frozen=True):
    asked: tuple[object, ...]
    execution: Execution
    in_use_until: float


class Bank:
    """One account's books."""

    def __init__(self, settings: Settings, faults: Faults, account: str | None) -> None:
        self.account = account
        self.settings = settings
        self.fate = Fate(settings.seed, faults)
        self.ledger = Ledger()
        self.outbox = Outbox(account)
        self.later: Timeline[Callable[[float], object]] = Timeline()
        self._keys: dict[str, _KeyUse] = {}

    def catch_up(self, now: float) -> None:
        for at, action in self.later.pop_due(now):
            action(at)

    def send(self, order: Order, key: str | None, busy_seconds: float, now: float) -> Response:
        asked = (order.transaction_id, order.kind, order.amount_minor, order.currency)
        earlier = self._keys.get(key) if key else None
        if earlier and now < earlier.execution.received_at + self.settings.key_lifetime_seconds:
            if earlier.asked != asked:
                return replies.KEY_MISUSED
            return replies.KEY_IN_USE if now < earlier.in_use_until else replies.found(earlier.execution)
        execution = self._execute(order, now)
        if key:
            self._keys[key] = _KeyUse(asked, execution, now + busy_seconds)
        return replies.found(execution)

    def look_up(self, transaction_id: str, now: float) -> Response:
        visible = [
            execution
            for execution in self.ledger.executions(transaction_id)
            if self._is_visible(execution, now)
        ]
        return replies.found(leading(visible))

    def list_page(self, listing: Listing, now: float) -> Response:
        arrivals = self.ledger.arrivals(listing.start.timestamp(), listing.end.timestamp(), listing.cursor)
        size = min(listing.limit, PAGE_MAX)
        page = list(islice((each for each in arrivals if self._is_visible(each[1], now)), size + 1))
        bodies = [replies.describe(execution) for _, execution in page[:size]]
        cursor = str(page[size - 1][0]) if len(page) > size else None
        return replies.json_reply(200, {"transactions": bodies, "next": cursor})

    def named(self, transaction_id: str, provider_reference: str | None) -> list[Execution]:
        executions = self.ledger.executions(transaction_id)
        return [each for each in executions if provider_reference in (None, each.provider_reference)]

    def reverse(self, transaction_id: str, provider_reference: str | None, now: float) -> Response:
        """Undoes the execution named, or else all, so that REVERSED is never said of money still taken."""
        executions = self.named(transaction_id, provider_reference)
        live = [execution for execution in executions if execution.status in ("SUCCESS", "PROCESSING")]
        if not all(self._is_reversible(execution, now) for execution in live):
            return replies.NOT_REVERSIBLE
        for execution in live:
            self.ledger.reverse(execution, now)
            self.announce(execution, now)
        return replies.found(leading(executions))

    def finish(self, execution: Execution, decline: str | None, advice_code: str | None, now: float) -> None:
        """Ends an execution, unless something else has already."""
        if execution.status != "PROCESSING":
            return
        charge = leading(self.ledger.executions(execution.original_transaction_id or ""))
        if decline := decline or _objection(execution, charge):
            self.ledger.decline(execution, decline, advice_code)
        else:
            execution.charge = charge
            self.ledger.approve(execution, now)
            if execution.held_minor and self.settings.hold_lifetime_seconds is not None:
                self.later.add(now + self.settings.hold_lifetime_seconds, partial(self.expire, execution))
        self.announce(execution, now)

    def expire(self, execution: Execution, now: float) -> None:
        if execution.held_minor:
            self.ledger.reverse(execution, now)
            self.announce(execution, now)

    def _execute(self, order: Order, now: float) -> Execution:
        script = self.fate.script_for(order)
        if script.refused_first:
            self.finish(self._open(order, script, now), script.refused_first, None, now)
        if script.approved_twice:
            self._run(order, script, now)
        return self._run(order, script, now)

    def _run(self, order: Order, script: Script, now: float) -> Execution:
        execution = self._open(order, script, now)
        if isinstance(order, Seed) and order.status:
            self._force(execution, order, script, now)
        elif script.processing_seconds:
            finish = partial(self.finish, execution, script.decline, script.advice_code)
            self.later.add(now + script.processing_seconds, finish)
        else:
            self.finish(execution, script.decline, script.advice_code, now)
        return execution

    def _open(self, order: Order, script: Script, now: float) -> Execution:
        number = len(self.ledger.executions(order.transaction_id))
        name = f"{self.fate.seed}/{number}/{order.transaction_id}{self.account or ''}".encode()
        execution = Execution(
            transaction_id=order.transaction_id,
            kind=order.kind,
            amount_minor=script.wrong_amount_minor or order.amount_minor,
            currency=script.wrong_currency or order.currency,
            provider_reference=f"sbx_{hashlib.blake2b(name, digest_size=8).hexdigest()}",
            received_at=now,
            visible_at=now + script.lookup_lag_seconds,
            original_transaction_id=order.original_transaction_id if order.kind in OPERATIONS else None,
            captured=not order.is_hold,
        )
        self.ledger.add_execution(execution)
        return execution

    def _force(self, execution: Execution, seed: Seed, script: Script, now: float) -> None:
        if seed.status == "FAILED":
            self.finish(execution, seed.code or script.decline or DO_NOT_HONOUR, script.advice_code, now)
        elif seed.status == "SUCCESS":
            self.finish(execution, None, None, now)
        elif seed.status in ("REVERSED", "RETURNED"):
            self.ledger.approve(execution, now)
            if seed.status == "REVERSED":
                self.ledger.reverse(execution, now)
            else:
                self.ledger.take_back(execution, execution.amount_minor, now)
            self.announce(execution, now)

    def _is_visible(self, execution: Execution, now: float) -> bool:
        horizon = self.settings.lookup_horizon_seconds
        is_recent = horizon is None or now <= execution.received_at + horizon
        return execution.visible_at <= now and is_recent and not self.settings.lookup_blind

    def _is_reversible(self, execution: Execution, now: float) -> bool:
        deadline = self.settings.reversal_deadline_seconds
        is_in_time = deadline is None or now <= execution.received_at + deadline
        return execution.kind == "charge" and is_in_time and not execution.disputed

    def announce(self, execution: Execution, now: float) -> None:
        """Tells of a change to the execution, and to the charge that it is an operation on."""
        for changed in filter(None, (execution, execution.charge)):
            changed.revision += 1
            self._call_back(changed, now)

    def _call_back(self, execution: Execution, now: float) -> None:
        if not self.settings.callback_url:
            return
        fault = self.fate.callback_fault(execution.transaction_id)
        if fault == "late":
            now += self.fate.seconds(execution.transaction_id, "callback_late_seconds")
        for _ in range({"missing": 0, "doubled": 2}.get(fault, 1)):
            self.outbox.add(execution, now)


def _objection(operation: Execution, charge: Execution | None) -> str | None:
    """The code with which an operation is declined, if its charge has no room for it."""
    if charge is None:
        # A refund may be of a charge that is older than this ledger.
        return NO_SUCH_ORIGINAL if operation.original_transaction_id and operation.kind != "refund" else None
    is_in_order = {"capture": not charge.captured, "refund": charge.captured, "void": True}[operation.kind]
    if charge.kind != "charge" or charge.status != "SUCCESS" or charge.disputed or not is_in_order:
        return INVALID_TRANSACTION
    fits = operation.currency == charge.currency and operation.amount_minor <= charge.standing_minor
    return None if fits else INVALID_AMOUNT
