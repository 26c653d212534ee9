"""How much people are told."""

import random
import re
from datetime import timedelta

import pytest

from payments_worker.store import alerts, cases

PHANTOM, REVERSAL = "phantom_success at van_a", "reversal_failed at van_a"


@pytest.fixture
def watched(make_watched, webhook):
    return make_watched(
        alerts={"teams": {team: webhook.url(f"/{team}") for team in ("ops", "dev", "emergency")}}
    )


def refuse_reversal(watched, name):
    watched.script(f"{name}0", reversals=("refused",))
    watched.storm(name, 1)
    watched.api.post(f"/v1/payments/{name}0/cancel")
    watched.world.run(seconds=5)


def close_cases(watched):
    ids = [each.id for each in cases.list_open(watched.core.database, most=10)]
    cases.close(watched.core.database, ids, "oncall", "Refunded by hand.", watched.clock.time)


def test_an_ordinary_day_wakes_nobody(watched, webhook):
    """Timeouts come ten at a time. The watch looks after each round of inquiries, and between the bursts."""
    fates = ["SUCCESS"] * 100 + [None] * 70 + ["FAILED"] * 30
    random.Random(1).shuffle(fates)
    for number, status in enumerate(fates):
        if status:
            watched.seed(f"t{number}", status=status, code="51" if status == "FAILED" else None)
        watched.report(f"t{number}")
        for seconds in (0, 35, 70, 135, 335, 3745) if number % 10 == 9 else ():
            watched.clock.time += timedelta(seconds=seconds)
            watched.world.run(seconds=0)
            watched.tick()

    states = [watched.state(f"t{number}") for number in range(200)]
    assert states == [status or "FAILED" for status in fates]
    assert [(team, message["title"]) for team, message in webhook.messages] == [
        ("/ops", f"[FIRING] {PHANTOM}"),
        ("/ops", f"[SUMMARY] {PHANTOM}"),
    ]
    assert sum(int(re.search(r": (\d+)", each["message"])[1]) for _, each in webhook.messages) == 100


def test_a_phantom_success_after_a_quiet_day_is_told_at_once(watched, webhook):
    for prefix in ("a", "b"):
        watched.storm(prefix, 1)
        watched.live(5)
        watched.skip(hours=1)
        assert len(webhook.titles("/ops")) == ("a", "b").index(prefix) + 1
        watched.skip(days=2)

    assert webhook.titles("/ops") == [f"[FIRING] {PHANTOM}", f"[SUMMARY] {PHANTOM}"]


def test_a_new_emergency_is_told_even_if_it_takes_the_place_of_one_that_was_closed(watched, webhook):
    refuse_reversal(watched, "a")
    watched.tick()
    close_cases(watched)
    refuse_reversal(watched, "b")
    watched.tick()
    assert webhook.titles("/emergency") == [f"[FIRING] {REVERSAL}", f"[NEW] {REVERSAL}"]

    for name in "cde":
        refuse_reversal(watched, name)
        watched.tick()
    assert len(webhook.titles("/emergency")) == 2
    watched.skip(minutes=1)
    assert webhook.titles("/emergency")[2:] == [f"[NEW] {REVERSAL}"]
    assert "4 reversal_refused" in webhook.messages[-1][1]["message"]


def test_an_emergency_is_told_again_until_it_is_dealt_with(watched, webhook):
    refuse_reversal(watched, "a")
    watched.tick()
    watched.live(4200, every=600)
    close_cases(watched)
    watched.live(7200, every=3600)

    kinds = ["FIRING", "REMINDER", "REMINDER", "RESOLVED"]
    assert webhook.titles("/emergency") == [f"[{kind}] {REVERSAL}" for kind in kinds]


def test_a_past_alert_keeps_its_cause_and_its_peak(watched):
    for prefix, count in (("a", 12), ("b", 13)):
        for index in range(count):
            watched.script(f"{prefix}{index}", inquiries=("error",))
        watched.storm(prefix, count, timeout_type="connection")
        watched.world.run(seconds=1)
        watched.skip(seconds=10)
    watched.live(360, every=20)

    past = {each.rule: each for each in alerts.latest(watched.core.database, 9) if each.cleared_at}
    assert past["connection_timeouts"].count == 25
    assert past["connection_timeouts"].summary.endswith(": 25.")
    assert "the breaker is open" in past["provider_degraded"].summary
