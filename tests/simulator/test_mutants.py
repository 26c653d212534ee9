"""Keeps the mutants in step with the code. `python -m tests.simulator.mutations` is what tries them."""

import pytest

from .mutants import MUTANTS
from .mutations import applies, mutated


@pytest.mark.parametrize("mutant", MUTANTS, ids=lambda mutant: f"{mutant.rule}, {mutant.without}")
def test_the_mutant_still_applies(mutant):
    assert applies(mutant), f"{mutant.path} no longer holds this exactly once; update it: {mutant.old}"
    assert mutant.new != mutant.old
    compile(mutated(mutant), mutant.path, "exec")
