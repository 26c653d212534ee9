"""A wrong file leaves no trace once it is corrected or undone."""

import pytest

from payments_worker.services.forms import BadInput
from payments_worker.services.settlement.undo import undo
from payments_worker.store.settlement import runs

from .helpers import row


def undo_last(desk, **options):
    (run,) = runs.recent_runs(desk.world.core.database, most=1)
    return undo(desk.world.core, run.id, "oncall", "the wrong file", **options)


def test_after_the_right_file_a_later_double_charge_is_reversed(desk):
    world = desk.world
    world.seed("p:1")
    world.report("p:1", payment_id="p")
    world.run(seconds=1)
    desk.reconcile(row("p:1", "4990.00"))
    assert (world.transaction("p:1").contested, world.transaction("p:1").paid_minor) == (True, 4990)

    desk.reconcile(row("p:1"))
    world.seed("p:2")
    world.report("p:2", payment_id="p")
    world.run(minutes=1)

    assert (world.cases(), world.van_a.ledger.standing("p:2")) == ([], 0)


def test_undoing_a_file_asks_the_provider_again_and_tells_the_gateway(desk):
    world = desk.world
    world.seed("declined", status="FAILED")
    world.seed("paid")
    world.report("paid")
    world.run(seconds=1)
    for name in ("declined", "lost"):
        world.report(name)
    desk.reconcile(row("declined"), row("lost"), row("paid", status="REVERSED"))
    assert [world.state(each) for each in ("declined", "lost", "paid")] == ["SUCCESS", "SUCCESS", "REVERSED"]
    before = desk.records()
    assert (undo_last(desk, dry_run=True).changed, desk.records()) == (3, before)

    undoing = undo_last(desk)
    world.run(minutes=11)

    assert (undoing.withdrawn, undoing.changed, undoing.moved_money) == (3, 3, 0)
    assert world.events("declined") == world.events("lost") == ["checking", "succeeded", "checking", "failed"]
    assert world.events("paid") == ["checking", "succeeded", "reversed", "succeeded"]
    assert (world.cases(), undo_last(desk).withdrawn) == ([], 0)


def test_it_says_what_cannot_be_taken_back(desk):
    world = desk.world
    for name in ("p:1", "p:2"):
        world.seed(name)
    world.report("p:1", payment_id="p")
    world.run(seconds=1)
    world.script("p:2", inquiries=("error",), reversals=("never_received",), repeat_last=True)
    world.report("p:2", payment_id="p")
    desk.reconcile(row("p:2"))
    world.run(seconds=1)

    assert undo_last(desk).lasting == [
        ("p:2", "the gateway had been told SUCCESS; the reversal of p:2 has been sent")
    ]


def test_a_reversal_that_rests_on_the_file_is_called_off(desk):
    world = desk.world
    world.seed("p:1")
    world.report("p:1", payment_id="p")
    world.run(seconds=1)
    world.report("p:2", payment_id="p")
    desk.reconcile(row("p:2"))
    undo_last(desk)
    world.run(minutes=11)

    assert (world.van_a.ledger.calls(kind="reversal"), world.state("p:2")) == ([], "FAILED")


def test_a_row_that_another_file_lists_too_stays(desk):
    desk.given("t")
    desk.reconcile(row("t"))
    desk.reconcile(row("t"))
    assert (undo_last(desk).changed, desk.world.state("t")) == (0, "SUCCESS")


def test_an_unknown_run_is_refused(desk):
    with pytest.raises(BadInput, match="there is no settlement run 7"):
        undo(desk.world.core, 7, "oncall", "the wrong file")
