"""Actions do what their preview showed, and no more."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from payments_worker.console import selections
from payments_worker.store import search
from tests.console.visitors import Visitor, leave_unknown, let_pass, text_of
from tests.rules.helpers import REQUEST, last_event
from tests.support import config


def states(world, *ids):
    return [world.state(each) for each in ids]


def provider_says(world, transaction_id, status):
    body = {"transaction_id": transaction_id, "provider": "van_a", "status": status}
    assert world.api.post("/v1/evidence", json=body | {"amount_minor": 4990, "currency": "EUR"}).is_success


def test_a_preview_changes_nothing_and_a_confirmation_records_the_operator(world, operator):
    leave_unknown(world, ["t1"])

    preview = operator.post("/preview", verb="FAILED", ticked="t1", reason="the bank's desk said so")
    assert "The gateway is told: transaction.failed" in text_of(preview)
    assert world.state("t1") == "TIMEOUT"

    assert "Resolved 1 transaction as failed" in text_of(operator.confirm(preview))
    last = world.transaction("t1").history[-1]
    assert (last.state, last.actor, last.reason) == ("FAILED", "oncall", "the bank's desk said so")

    operator.confirm(preview)
    assert world.events("t1").count("failed") == 1


def test_a_bulk_action_leaves_out_what_entered_the_queue_after_the_preview(world, operator):
    leave_unknown(world, ["early"])
    let_pass(world, minutes=5)
    leave_unknown(world, ["reported_before_the_preview"])
    let_pass(world, minutes=6)
    preview = operator.post("/preview", verb="FAILED", scope="all", queue="focused", reason="outage")
    let_pass(world, minutes=5)
    assert world.transaction("reported_before_the_preview").focused

    operator.confirm(preview)

    assert states(world, "early", "reported_before_the_preview") == ["FAILED", "TIMEOUT"]


@pytest.mark.parametrize("choice", [{"ticked": ["t1", "t2"]}, {"scope": "all", "provider": "van_a"}])
def test_an_answer_that_came_after_the_preview_is_not_overwritten(world, operator, choice):
    leave_unknown(world, ["t1", "t2"])
    preview = operator.post("/preview", verb="SUCCESS", reason="statement", **choice)
    provider_says(world, "t1", "FAILED")

    done = text_of(operator.confirm(preview))

    assert states(world, "t1", "t2") == ["FAILED", "SUCCESS"]
    assert "Left alone: 1 transaction" in done


def test_a_large_selection_is_kept_aside_and_done_in_full(world, operator, monkeypatch):
    leave_unknown(world, [f"{each:036}" for each in range(1200)])
    order = {"verb": "FAILED", "scope": "all", "provider": "van_a", "reason": "outage"}

    lost = operator.post("/preview", **order)
    world.core.redis.client.flushall()
    assert "preview has expired" in text_of(operator.confirm(lost))

    with monkeypatch.context() as patch:
        patch.setattr(selections, "SELECTED_MAX", 1199)
        assert operator.post("/preview", **order).status_code == 413

    preview = operator.post("/preview", **order)
    assert "first 200 of 1,200" in text_of(preview)
    assert "Resolved 1,200 transactions" in text_of(operator.confirm(preview))
    assert search.count(world.core.database, search.Filter(states=("FAILED",))) == 1200


def test_what_cannot_be_done_is_explained(world, operator):
    leave_unknown(world, ["t1"])
    provider_says(world, "t1", "SUCCESS")

    def preview(**fields):
        return text_of(operator.post("/preview", **fields))

    assert "The rules do not allow this" in preview(verb="FAILED", ticked="t1", reason="a guess")
    assert "Give a reason" in preview(verb="REVERSED", ticked="t1", reason="  ")
    assert "Nothing is selected" in preview(verb="redrive")
    assert "filter is empty" in preview(verb="redrive", scope="all")
    assert "control character" in preview(verb="redrive", ticked="a\x00b")
    assert world.state("t1") == "SUCCESS"


def test_closing_a_group_of_cases_spares_newer_ones_and_the_transactions(world, operator):
    leave_unknown(world, ["t1", "t2"])
    let_pass(world, minutes=11)
    preview = operator.post(
        "/preview", verb="close", scope="all", case="focused", reason="handed to the bank"
    )
    leave_unknown(world, ["t3"])
    let_pass(world, minutes=11)

    assert "Closed 2 cases" in text_of(operator.confirm(preview))

    assert world.cases() == [("t3", "focused")]
    assert states(world, "t1", "t2") == ["TIMEOUT", "TIMEOUT"]
    assert "closed by oncall: handed to the bank" in text_of(operator.get("/payment", id="t1"))


def test_two_operators_who_confirm_together_resolve_each_transaction_once(make_world):
    world = make_world(
        tokens={"operator": {"kim": "kims-token"}}, providers={"van_a": {"compensate_with": ["van_b"]}}
    )
    ids = [f"t{number}" for number in range(500)]
    leave_unknown(world, ids[:20], alternate_requests={"van_b": REQUEST})
    leave_unknown(world, ids[20:])
    people = [Visitor(world).signed_in(token) for token in (config.OPERATOR, "kims-token")]
    previews = [
        each.post("/preview", verb=verb, scope="all", provider="van_a", reason="why")
        for each, verb in zip(people, ("FAILED", "SUCCESS"), strict=True)
    ]

    with ThreadPoolExecutor() as pool:
        pages = " ".join(map(text_of, pool.map(Visitor.confirm, people, previews)))

    told = world.events()
    assert told.count("transaction.failed") + told.count("transaction.succeeded") == 500
    assert "oncall has resolved it as FAILED" in pages or "kim has resolved it as SUCCESS" in pages
    assert "transaction.reversing" not in told


@pytest.mark.parametrize("choice", [{"ticked": "t1"}, {"scope": "all", "provider": "van_a"}])
@pytest.mark.parametrize("verb", ["FAILED", "redrive"])
def test_a_success_of_another_amount_after_the_preview_is_left_alone(world, operator, choice, verb):
    leave_unknown(world, ["t1"])
    preview = operator.post("/preview", verb=verb, reason="never received", **choice)
    world.tell("t1", "SUCCESS", amount_minor=600)

    assert "Left alone: 1 transaction" in text_of(operator.confirm(preview))
    assert (world.state("t1"), world.cases()) == ("TIMEOUT", [("t1", "amount_mismatch")])


def test_the_amount_is_previewed_as_it_will_be_told(world, operator):
    leave_unknown(world, ["t1"])
    order = {"verb": "SUCCESS", "ticked": "t1", "reason": "the portal"}
    for unclear in ("6,00", "6.001", "0", "1e3"):
        assert operator.post("/preview", paid=unclear, **order).status_code == 422

    preview = operator.post("/preview", paid="6", **order)
    operator.confirm(preview)

    assert "transaction.succeeded (6.00 EUR paid)" in text_of(preview)
    assert last_event(world, "t1")["paid_minor"] == 600


def test_a_case_whose_transaction_changed_after_the_preview_stays_open(world, operator):
    leave_unknown(world, ["t1", "t2"])
    let_pass(world, minutes=11)
    preview = operator.post("/preview", verb="close", scope="all", case="focused", reason="with the bank")
    world.tell("t1", "SUCCESS", amount_minor=600)

    assert "t1 has changed since you looked" in text_of(operator.confirm(preview))
    assert "already closed by oncall: with the bank" in text_of(operator.confirm(preview))
    assert ("t1", "focused") in world.cases()
