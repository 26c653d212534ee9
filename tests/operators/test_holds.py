"""What rules 17 and 18 hold, as operators see and release it."""

from datetime import timedelta

import pytest

from payments_worker.cli import options
from payments_worker.services.inbound import intake
from payments_worker.services.work import holds
from tests.console.visitors import Visitor, hidden_fields, text_of
from tests.support import config

WHY = "they are real"


@pytest.fixture
def cli(make_cli):
    """The brake has let one reversal through, and holds two."""
    cli = make_cli(brake={"reversals": 1})
    pay_twice(cli.world, "a", "b", "c")
    cli.world.run(seconds=10)
    return cli


def pay_twice(world, *payments):
    for name in (f"{each}:{attempt}" for attempt in (1, 2) for each in payments):
        world.seed(name)
        world.report(name, payment_id=name[0])
        world.record(world.call(world.claim()))


def paid_twice(world):
    world.run(seconds=30)
    return [each for each in "abcd" if world.van_a.ledger.standing(f"{each}:2")]


def brake_another(world):
    """It has been waiting for the brake to count it, so nobody has been shown it."""
    world.clock.time += timedelta(seconds=1)
    holds.tend(world.core)


def test_each_hold_is_one_line_with_its_command(cli):
    world = cli.world
    world.van_b.configure({"lookup_blind": True})
    intake.report_timeouts(world.core, [world.fields(f"t{each}", provider="van_b") for each in range(23)])
    world.run(minutes=12)

    pages = [text_of(Visitor(world).signed_in(config.VIEWER).get("/")), cli("status").stdout]

    for text in pages:
        assert text.count("2 reversals are held") == text.count("3 not-founds are held") == 1
        assert text.count("payments-worker providers release van_b --reason WHY") == 1
    assert sorted(cli.listed("--hold", "brake")) == ["b:2", "c:2"]
    assert (len(cli.listed("--hold", "any", "--kind", "charge")), cli.listed("--kind", "void")) == (5, [])
    metrics = world.api.get("/metrics").text
    assert 'held_transactions{hold="brake",provider="van_a"} 2.0' in metrics
    assert 'held_transactions{hold="no_control",provider="van_b"} 3.0' in metrics
    assert 'held_transactions{hold="blind",provider="van_b"} 0.0' in metrics
    assert cli.json("providers", "release", "van_b", "--reason", WHY)["released"] == {"no_control": 3}
    assert [each["hold"] for each in cli.json("status")["holds"]] == ["brake"]


def test_the_command_releases_only_what_it_asked_about(cli, monkeypatch):
    pay_twice(cli.world, "d")
    release = ("providers", "release", "van_a", "--reason", WHY)
    assert "2 whose reversal the brake holds" in cli(*release, "--dry-run").stdout
    assert cli.json("actions")["actions"] == []
    monkeypatch.setattr(options, "confirm", lambda *_, **__: brake_another(cli.world))

    assert "1 more were held after you looked" in cli(*release).stdout
    assert paid_twice(cli.world) == ["d"]
    cli(*release)
    assert paid_twice(cli.world) == []
    assert "Nothing is held" in cli(*release).stdout
    cli("providers", "release", "van_z", "--reason", WHY, status=1)


def test_the_route_releases_only_what_its_dry_run_counted(cli):
    def release(provider="van_a", **body):
        headers = config.bearer(config.OPERATOR)
        return cli.world.api.post(f"/v1/providers/{provider}/release", json=body, headers=headers)

    pay_twice(cli.world, "d")
    shown = release(reason=WHY, dry_run=True).json()
    brake_another(cli.world)
    assert (release().status_code, release("van_z", reason=WHY).status_code) == (422, 422)

    done = release(reason=WHY, shown_at=shown["shown_at"]).json()

    assert (shown["released"], done["released"], done["held"]) == ({"brake": 2}, {"brake": 2}, {"brake": 1})
    assert paid_twice(cli.world) == ["d"]
    assert [(each["actor"], each["reason"]) for each in cli.json("actions")["actions"]] == [("oncall", WHY)]


def test_the_console_releases_only_what_its_preview_showed(cli):
    operator = Visitor(cli.world).signed_in(config.OPERATOR)
    assert "Preview release" in operator.get("/provider", name="van_a").text
    preview = operator.post("/preview-release", name="van_a", reason=WHY)
    cli.world.run(seconds=1)
    pay_twice(cli.world, "d")
    assert len(paid_twice(cli.world)) == 3

    done = text_of(operator.post("/release", **hidden_fields(preview)))

    assert "Released 2 transactions" in done
    assert paid_twice(cli.world) == ["d"]
