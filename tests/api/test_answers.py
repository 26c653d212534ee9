"""POST /v1/answers. tests/client/test_double_charges.py has what it is for."""

from tests.support import config


def answered(name, **fields):
    names = {"transaction_id": name, "payment_id": "p", "provider": "van_a"}
    return names | {"amount_minor": 4990, "currency": "EUR"} | fields


def post(world, *answers):
    return world.api.post("/v1/answers", json=answers).json()["results"]


def test_a_bad_answer_stops_no_other(world):
    world.report("p:1", payment_id="p")
    bad = [answered("x", provider="van_x"), answered("x", answer={"status": "PAID"}), 7]
    good = answered("p:2", answer={"status": "FAILED", "code": "51"}, metadata={"cart": 7})

    results = post(world, *bad, answered("p:1", provider="van_b"), good)

    assert [each["status"] for each in results] == [422, 422, 422, 409, 202]
    assert "answer.status" in results[1]["detail"]
    second = world.transaction("p:2")
    assert (second.state, second.code, second.metadata) == ("FAILED", "51", {"cart": 7})


def test_it_takes_an_array_of_limited_size_from_the_gateway_alone(world):
    statuses = [world.api.post("/v1/answers", json=body).status_code for body in ([], {}, [{}] * 1001)]
    viewer = world.api.post("/v1/answers", json=[], headers=config.bearer(config.VIEWER))

    assert [*statuses, viewer.status_code] == [200, 422, 413, 403]


def test_a_hint_about_what_the_gateway_has_told_us_costs_no_inquiry(world):
    world.attempt("p", provider="van_a")
    world.tell("p:1", "SUCCESS")

    post(world, answered("p:1"))
    world.run(hours=1)

    assert world.calls("p:1", "inquiry") == []


def test_a_second_click_under_the_id_that_we_had_failed_is_found(world):
    world.report("p:1", payment_id="p")
    world.run(minutes=15)
    assert world.state("p:1") == "FAILED"
    world.seed("p:1")

    post(world, answered("p:1"))
    world.run(seconds=1)

    assert world.state("p:1") == "SUCCESS"
