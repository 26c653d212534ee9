"""The quick set. `python -m tests.simulator` runs as many payments as you like."""

import pytest

from .run import simulate

SOME_OF_EACH = (
    "resends",
    "reversals",
    "compensations",
    "renewals",
    "resolutions",
    "resolved by settlement",
    "forged callbacks refused",
    "workers killed",
    "open breakers seen",
    "workers frozen",
    "captures",
    "voids",
    "told pending",
    "told partly_returned",
    "told contested",
    "incidents: bank_return",
    "blind spells",
    "gate keys replayed",
    "resolutions refused as stale",
    "released by an operator: brake",
    "files in the wrong units",
    "wrong files undone",
    "processes killed at a statement",
)


@pytest.fixture
def run(postgres_server, redis_url):
    def run(seed, payments, mix="harsh"):
        result = simulate(postgres_server, redis_url, seed, payments, mix)
        assert not result.violations, result.explain()
        return result

    return run


def test_every_promise_holds_through_a_storm_of_faults(run):
    counts = run(seed=1, payments=700).counts

    assert [name for name in SOME_OF_EACH if not counts[name]] == []


def test_cases_stay_rare_on_an_ordinary_day(run):
    counts = run(seed=2, payments=500, mix="ordinary").counts

    assert 0 < counts["plain payments with an open case"] < 0.03 * counts["plain payments"]


def test_a_seed_replays_exactly(run):
    first, again = run(seed=7, payments=60), run(seed=7, payments=60)

    assert first.counts["workers frozen"]
    assert first == again
