"""Rule 15: pending is not unknown."""

from datetime import timedelta

import pytest

from payments_worker.services.monitoring import conditions, watch

from .helpers import call_back


def firing(world):
    watch.watch(world.core)
    return {
        each.rule for each in conditions.holding(world.core, world.clock.time) if each.team == "emergency"
    }


def test_a_debit_that_takes_three_days_is_pending_and_quiet(world):
    world.seed("t", status="PROCESSING")
    world.report("t", expected_by=(world.clock.time + timedelta(days=4)).isoformat())
    for minutes in (5, 6, 60, 3 * 24 * 60):
        world.run(minutes=minutes)
        assert (firing(world), world.cases()) == (set(), [])
    assert len(world.calls("t", "inquiry")) < 25

    world.van_a.finish("t", world.seconds)
    world.run(hours=7)
    assert (world.events("t"), world.cases()) == (["checking", "pending", "succeeded"], [])


@pytest.mark.parametrize("has_inquiry", [True, False])
def test_it_is_focused_once_it_is_overdue(with_van_a, has_inquiry):
    world = with_van_a(has_inquiry=has_inquiry)
    world.seed("t", status="PROCESSING")
    world.report("t")
    world.callback("t", "PROCESSING")
    world.run(hours=23, minutes=59)
    assert (world.events("t"), world.cases()) == (["checking", "pending"], [])

    world.run(minutes=2)
    assert (world.events("t")[2:], world.cases()) == (["focused"], [("t", "focused")])


def test_without_a_date_in_the_report_the_adapters_counts(with_van_a):
    world = with_van_a(has_inquiry=False)
    world.report("t")
    call_back(world, "t", "PROCESSING", expected_within_seconds=3 * 24 * 3600)
    world.run(days=2, hours=23)
    assert world.cases() == []

    world.run(hours=2)
    assert world.cases() == [("t", "focused")]


def test_pending_is_told_once_though_the_provider_puts_its_date_off(with_van_a):
    world = with_van_a(has_inquiry=False)
    world.report("t")
    for days in (1, 5):
        call_back(world, "t", "PROCESSING", expected_within_seconds=days * 24 * 3600)
        world.run(days=2)
    assert (world.events("t"), world.cases()) == (["checking", "pending", "focused"], [])


def test_a_provider_that_no_longer_says_processing_leaves_it_unknown(world):
    world.script("t", inquiries=("processing", "error"), repeat_last=True)
    world.report("t")
    world.run(minutes=11)
    assert world.events("t") == ["checking", "focused"]


def test_after_an_outage_it_leaves_the_focused_queue_for_pending(world):
    world.script("t", inquiries=("error",) * 5)
    world.seed("t", status="PROCESSING")
    world.report("t")
    world.run(minutes=20)
    assert (world.events("t"), world.cases()) == (["checking", "focused", "pending"], [])


def test_what_the_provider_is_working_on_is_not_given_up(with_van_a):
    world = with_van_a(give_up_within="1h")
    world.seed("t", status="PROCESSING")
    world.report("t")
    world.run(hours=2)
    assert (world.calls("t", "reversal"), world.cases()) == ([], [])


def test_an_accepted_reversal_is_pending_too(with_van_a):
    world = with_van_a(
        reversal={"method": "POST", "path": "/transactions/{transaction_id}/reversal", "reply": ACCEPTED}
    )
    world.report("t")
    world.callback("t", "SUCCESS")
    world.seed("t")
    world.api.post("/v1/payments/t/cancel")
    world.run(hours=23)
    assert (len(world.calls("t", "reversal")), world.cases()) == (1, [])

    world.run(hours=2)
    assert world.cases() == [("t", "reversal_unconfirmed")]


ACCEPTED = {"statuses": {"REVERSED": "PROCESSING"}}


def test_a_blind_look_up_does_not_get_what_is_pending_given_up(with_van_a):
    world = with_van_a(give_up_within="2h")
    world.seed("t", status="PROCESSING")
    world.report("t")
    world.run(minutes=10)
    world.van_a.configure({"lookup_blind": True})
    world.run(hours=1)

    assert (world.events("t"), world.calls("t", "reversal")) == (["checking", "pending"], [])
