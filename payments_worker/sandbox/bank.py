"""What the provider does with a request that reaches it: keys, execution, look-up and reversal."""

import hashlib
from collections.abc import Callable
from functools import partial

from msgspec import Struct

from payments_worker.sandbox import replies
from payments_worker.sandbox.callbacks import Outbox
from payments_worker.sandbox.fate import Fate
from payments_worker.sandbox.ledger import Execution, Ledger, leading
from payments_worker.sandbox.options import Faults, Order, Script, Seed, Settings
from payments_worker.sandbox.replies import Response
from payments_worker.sandbox.timeline import Timeline

DO_NOT_HONOUR = "05"


class _KeyUse(Struct, frozen=True):
    asked: tuple[object, ...]
    execution: Execution
    in_use_until: float


class Bank:
    def __init__(self, settings: Settings, faults: Faults) -> None:
        self.settings = settings
        self.fate = Fate(settings.seed, faults)
        self.ledger = Ledger()
        self.outbox = Outbox()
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
        horizon = self.settings.lookup_horizon_seconds
        visible = [
            execution
            for execution in self.ledger.executions(transaction_id)
            if execution.visible_at <= now and (horizon is None or now <= execution.received_at + horizon)
        ]
        return replies.found(leading(visible))

    def reverse(self, transaction_id: str, now: float) -> Response:
        """Undoes every execution under the id, so that REVERSED is never said of money still taken."""
        executions = self.ledger.executions(transaction_id)
        live = [execution for execution in executions if execution.status in ("SUCCESS", "PROCESSING")]
        if not all(self._is_reversible(execution, now) for execution in live):
            return replies.NOT_REVERSIBLE
        for execution in live:
            self.ledger.reverse(execution, now)
            self._announce(execution, now)
        return replies.found(leading(executions))

    def finish(self, execution: Execution, decline: str | None, advice_code: str | None, now: float) -> None:
        """Ends an execution, unless something else has already."""
        if execution.status != "PROCESSING":
            return
        if decline:
            self.ledger.decline(execution, decline, advice_code)
        else:
            self.ledger.approve(execution, now)
        self._announce(execution, now)

    def _execute(self, order: Order, now: float) -> Execution:
        script = self.fate.script_for(order)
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
        name = f"{self.fate.seed}/{number}/{order.transaction_id}".encode()
        execution = Execution(
            transaction_id=order.transaction_id,
            kind=order.kind,
            amount_minor=script.wrong_amount_minor or order.amount_minor,
            currency=script.wrong_currency or order.currency,
            provider_reference=f"sbx_{hashlib.blake2b(name, digest_size=8).hexdigest()}",
            received_at=now,
            visible_at=now + script.lookup_lag_seconds,
        )
        self.ledger.add_execution(execution)
        return execution

    def _force(self, execution: Execution, seed: Seed, script: Script, now: float) -> None:
        if seed.status == "FAILED":
            self.finish(execution, seed.code or script.decline or DO_NOT_HONOUR, script.advice_code, now)
        elif seed.status == "SUCCESS":
            self.finish(execution, None, None, now)
        elif seed.status == "REVERSED":
            self.ledger.approve(execution, now)
            self.ledger.reverse(execution, now)
            self._announce(execution, now)

    def _is_reversible(self, execution: Execution, now: float) -> bool:
        deadline = self.settings.reversal_deadline_seconds
        return execution.kind == "charge" and (deadline is None or now <= execution.received_at + deadline)

    def _announce(self, execution: Execution, now: float) -> None:
        if not self.settings.callback_url:
            return
        fault = self.fate.callback_fault(execution.transaction_id)
        if fault == "late":
            now += self.fate.seconds(execution.transaction_id, "callback_late_seconds")
        for _ in range({"missing": 0, "doubled": 2}.get(fault, 1)):
            self.outbox.add(execution, now)
