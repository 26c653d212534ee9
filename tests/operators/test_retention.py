from datetime import timedelta

from payments_worker.domain.commands import Redrive
from payments_worker.services import views
from payments_worker.services.work import retention
from payments_worker.services.writing import apply
from payments_worker.services.writing.changes import Change
from payments_worker.store import history
from tests.support import config

PUSHED = {"url": "http://gateway", "secret": config.EVENTS_SECRET, "retry_for": "1s"}


def paid(world, *ids, **fields):
    for each in ids:
        world.seed(each)
        world.report(each, **fields)
    world.run(seconds=10)


def prune_after(world, days):
    world.clock.time += timedelta(days=days)
    return retention.prune(world.core)


def test_by_default_only_old_events_that_were_pushed_go(make_world):
    feed_only, pushed = make_world(), make_world(events=PUSHED)
    paid(pushed, "t")
    assert prune_after(pushed, 89) == {"events": 0}
    assert prune_after(feed_only, 1000) == {}
    assert prune_after(pushed, 2) == {"events": 2}
    assert (pushed.events(), len(pushed.transaction("t").history)) == ([], 2)


def test_only_payments_that_are_wholly_at_rest_are_pruned(make_world, monkeypatch):
    monkeypatch.setattr(retention, "_BATCH", 2)
    world = make_world(events=PUSHED, retention={"payments_after": "90d"})
    paid(world, "done-1", "done-2", "done-3", "touched-lately")
    paid(world, "first-of-two", payment_id="p")
    world.seed("barred-card", status="FAILED", code="43")
    world.report("barred-card", method_fingerprint="card-1")
    world.seed("open-case", amount_minor=1)
    world.report("open-case")
    world.run(seconds=1)
    fields = {"transaction_id": "open-case", "provider": "van_a", "status": "FAILED"}
    world.api.post("/v1/evidence", json=fields)
    world.run(seconds=1)
    world.gateway_status = 503
    paid(world, "undelivered")
    world.core.database.run(
        "UPDATE payments_worker.cases SET closed_at = opened_at WHERE payment_id = 'undelivered'"
    )
    world.gateway_status = 200
    world.report("still-open", payment_id="p")
    world.run()
    world.clock.time += timedelta(days=2)
    world.api.post("/v1/evidence", json=fields | {"transaction_id": "touched-lately", "status": "PROCESSING"})

    assert prune_after(world, 89)["payments"] == 3
    kept = ["touched-lately", "first-of-two", "still-open", "barred-card", "open-case", "undelivered"]
    assert all(map(world.transaction, kept))
    assert all(map(world.events, ["still-open", "open-case", "undelivered"]))
    assert (world.transaction("done-1"), history.of_payment(world.core.database, "done-1")) == (None, [])


def test_a_pruned_payment_that_is_reported_again_moves_no_money(make_world):
    world = make_world(
        retention={"payments_after": "90d"}, providers={"van_a": {"idempotency_window": "365d"}}
    )
    report = {"timeout_type": "connection", "request": {"card": "x"}, "sent_at": world.started_at}
    paid(world, "t")
    assert prune_after(world, 91) == {"payments": 1}
    world.script("t", inquiries=("not_found",), repeat_last=True)
    world.report("t", **report)
    world.run(minutes=15)
    assert (world.state("t"), world.cases()) == ("TIMEOUT", [("t", "focused")])
    assert "resend" not in [each.source for each in world.transaction("t").history]


def test_a_decision_made_just_before_its_payment_was_pruned_is_not_written(make_world):
    world = make_world(retention={"payments_after": "90d"})
    paid(world, "t")
    change = Change(Redrive("t"), payment=views.find_payment(world.core, "t"))
    prune_after(world, 91)
    (result,) = apply.write(world.core, [change])
    assert (result.outcome, views.find_payment(world.core, "t")) == ("unknown", None)
