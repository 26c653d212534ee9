from typing import NamedTuple


class Mutant(NamedTuple):
    rule: str
    without: str
    # Under payments_worker/. `old` must occur there exactly once.
    path: str
    old: str
    new: str


def of(rule, *edits):
    return [Mutant(rule, without, f"{path}.py", old, new) for without, path, old, new in edits]
