"""One row that cannot be decoded holds up nothing but its own payment."""

import pytest

from payments_worker.services.operating import operators

HUGE = '{"n": -' + "9" * 4300 + "}"


def test_a_number_too_long_to_read_back_is_refused(world):
    body = world.api.post("/v1/timeouts", json=world.fields("t", metadata={"n": [10**4299]}))
    assert (body.status_code, body.json()["detail"]) == (
        422,
        "metadata: holds a number of more than 1000 digits; send it as text",
    )


@pytest.mark.parametrize(
    ("column", "value"),
    [("metadata", HUGE), ("kind", "gift"), ("sending", '{"new": 1}')],
    ids=["a huge number", "a kind", "a field"],
)
def test_an_unreadable_row_is_set_aside_with_a_case_until_it_is_mended(world, column, value):
    names = [f"t{number}" for number in range(5)]
    for name in names:
        world.seed(name)
        world.report(name)
    run, change = (
        world.core.database.run,
        f"UPDATE payments_worker.transactions SET {column} = :value WHERE id = 't2'",
    )
    ((good,),) = run(f"SELECT CAST({column} AS text) FROM payments_worker.transactions WHERE id = 't2'")
    run(change, value=value)

    world.run(seconds=1)

    assert [world.state(name) for name in names if name != "t2"] == ["SUCCESS"] * 4
    assert world.cases() == [("t2", "unreadable")]
    assert world.callback("t2", "SUCCESS").status_code == 200

    run(change, value=good)
    operators.redrive(world.core, ["t2"], "oncall", "mended")
    world.run(minutes=2)
    assert (world.state("t2"), world.cases()) == ("SUCCESS", [])


def test_unreadable_evidence_is_kept_with_a_case(world):
    world.callback("t", "SUCCESS")
    world.callback("u", "SUCCESS")
    world.core.database.run("UPDATE payments_worker.inbox SET evidence = '{}' WHERE transaction_id = 't'")
    for name in "tu":
        world.report(name)

    assert (world.state("u"), world.cases()) == ("SUCCESS", [("t", "unreadable")])


def test_a_column_that_a_later_release_adds_breaks_nothing(world):
    tables = world.core.database.run("SELECT tablename FROM pg_tables WHERE schemaname = 'payments_worker'")
    for (table,) in tables:
        world.core.database.run(f"ALTER TABLE payments_worker.{table} ADD later integer NOT NULL DEFAULT 7")
    world.seed("t")
    world.callback("u", "PROCESSING")
    for name in "tuv":
        assert world.api.post("/v1/timeouts", json=world.fields(name)).status_code == 202
    world.run(minutes=11)

    assert [world.state(name) for name in "tuv"] == ["SUCCESS", "PROCESSING", "FAILED"]


def test_what_a_later_release_has_written_is_not_written_over(world):
    world.report("t")
    world.core.database.run(
        "SET LOCAL payments_worker.format = 2; UPDATE payments_worker.payments SET format = 2"
    )

    assert world.api.post("/v1/payments/t/cancel").status_code == 503
    assert world.payment("t").cancelled_at is None
