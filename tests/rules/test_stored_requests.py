"""A request is kept, and sent, only while the payment needs it."""

from datetime import timedelta

from tests.rules.helpers import REQUEST, stored_request


def test_a_request_is_erased_when_its_key_no_longer_allows_a_resend(with_van_a):
    world = with_van_a(idempotency_window="4m")
    world.script("t", inquiries=("error",), repeat_last=True)
    world.report("t", request=REQUEST)

    world.run(minutes=2, seconds=1)

    assert stored_request(world) is None


def test_a_cancelled_renewals_request_is_erased_while_it_is_still_unknown(world):
    world.report("t", request=REQUEST, renewal=True)

    world.api.post("/v1/payments/t/cancel")

    assert stored_request(world) is None


def test_turning_resends_off_leaves_renewals_on(with_van_a):
    world = with_van_a(resend_within="0s")
    world.seed("t", status="FAILED", code="51")
    world.report("t", request=REQUEST, renewal=True)

    world.run(days=1, minutes=1)

    assert world.van_a.ledger.standing("t:2") == 1


def test_an_unsent_compensation_fails_at_the_very_instant_that_its_time_ends(with_van_a):
    world = with_van_a(compensate_with=["van_b"])
    world.seed("t", status="FAILED", code="91")
    world.report("t", alternate_requests={"van_b": REQUEST})
    world.record(world.call(world.claim()))

    world.clock.time += timedelta(minutes=10)
    world.run(seconds=0)

    assert (world.transaction("t:2").code, world.van_b.ledger.calls()) == ("not_sent", [])


def test_a_compensation_never_goes_back_to_a_provider_that_was_tried(make_world):
    providers = {"van_a": {"compensate_with": ["van_b"]}, "van_b": {"compensate_with": ["van_a"]}}
    world = make_world(providers=providers, attempts={"budget": 5})
    world.seed("t", status="FAILED", code="91")
    world.script("t:2", "van_b", decline="91")
    world.report("t", alternate_requests={"van_a": REQUEST, "van_b": REQUEST})

    world.run(minutes=1)

    assert (world.state("t:2"), world.transaction("t:3")) == ("FAILED", None)


def test_a_cancel_stops_a_compensation_that_has_not_left(with_van_a):
    world = with_van_a(compensate_with=["van_b"])
    world.seed("t", status="FAILED", code="91")
    world.report("t", alternate_requests={"van_b": REQUEST})
    world.record(world.call(world.claim()))

    world.api.post("/v1/payments/t/cancel")
    world.run(minutes=1)

    assert (world.transaction("t:2").code, world.van_b.ledger.calls()) == ("not_sent", [])


def test_a_renewal_stops_waiting_for_an_attempt_that_nobody_can_find_out_about(make_world):
    world = make_world(providers={"van_b": {"has_inquiry": False, "lookup_horizon": "73h"}})
    world.report("unknown", payment_id="p", provider="van_b")
    world.seed("declined", status="FAILED", code="51")
    world.report("declined", payment_id="p", request=REQUEST, renewal=True)

    world.run(hours=72, minutes=30)
    assert stored_request(world, "p", 1)
    world.run(hours=1)

    assert (stored_request(world, "p", 1), world.transaction("declined").next_action_at) == (None, None)
    assert world.van_a.ledger.calls(kind="send") == []
