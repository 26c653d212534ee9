"""Decides what goes wrong. A draw depends on the seed and the transaction id, never on other traffic."""

import hashlib
from collections import Counter
from typing import cast

from payments_worker.sandbox.options import RATE_GROUPS, CallbackFault, CallKind, Faults, Order, Script


class Fate:
    def __init__(self, seed: int, faults: Faults) -> None:
        self.seed = seed
        self.faults = faults
        self._scripts: dict[str, Script] = {}
        self._calls_made: Counter[tuple[str, str]] = Counter()

    def set_script(self, transaction_id: str, script: Script) -> None:
        self._scripts[transaction_id] = script
        for kind in RATE_GROUPS:
            del self._calls_made[transaction_id, kind]

    def next_fault(self, transaction_id: str, kind: CallKind) -> str:
        """The fault for the transaction's next call of this kind."""
        number = self._calls_made[transaction_id, kind]
        self._calls_made[transaction_id, kind] += 1
        script = self._scripts.get(transaction_id)
        if kind == "list":
            return self._pick(transaction_id, "inquiry", number) or "ok"
        if script is None:
            return self._pick(transaction_id, kind, number) or "ok"
        steps = {"send": script.sends, "inquiry": script.inquiries, "reversal": script.reversals}[kind]
        if number < len(steps):
            return steps[number]
        return steps[-1] if steps and script.repeat_last else "ok"

    def seconds(self, transaction_id: str, name: str) -> float:
        """The script's duration of that name, or between half and all of the faults'."""
        if script := self._scripts.get(transaction_id):
            return float(getattr(script, name))
        return float(getattr(self.faults, name)) * (1 + self._draw(transaction_id, name)) / 2

    def script_for(self, order: Order) -> Script:
        """The transaction's own script, or one drawn from the rates."""
        name, codes = order.transaction_id, self.faults.decline_codes
        if script := self._scripts.get(name):
            return script

        def hit(rate: str) -> bool:
            chance: float = getattr(self.faults, rate)
            return chance > 0 and self._draw(name, rate) < chance

        amount = order.amount_minor + 1 if hit("wrong_amount") else None
        if order.kind == "charge" and hit("partial_approval"):
            amount = (order.amount_minor + 1) // 2
        return Script(
            decline=codes[int(self._draw(name, "code") * len(codes))] if hit("decline") else None,
            wrong_amount_minor=amount,
            approved_twice=hit("approved_twice"),
            refused_first=codes[0] if hit("refused_first") else None,
            processing_seconds=self.seconds(name, "processing_seconds") if hit("processing") else 0,
            lookup_lag_seconds=self.seconds(name, "lookup_lag_seconds") if hit("lagging_lookup") else 0,
        )

    def callback_fault(self, transaction_id: str) -> CallbackFault:
        if script := self._scripts.get(transaction_id):
            return script.callback
        return cast(CallbackFault, self._pick(transaction_id, "callback", 0) or "on_time")

    def _pick(self, transaction_id: str, group: str, number: int) -> str | None:
        draw = self._draw(transaction_id, f"{group} {number}")
        for rate, fault in RATE_GROUPS[group].items():
            draw -= getattr(self.faults, rate)
            if draw < 0:
                return fault
        return None

    def _draw(self, transaction_id: str, purpose: str) -> float:
        digest = hashlib.blake2b(f"{self.seed}/{purpose}/{transaction_id}".encode(), digest_size=6).digest()
        return int.from_bytes(digest) / 2**48
