"""Each merchant's books are pulled under its own key, and speak only of its transactions."""

from datetime import UTC, datetime, timedelta

from payments_worker.services.operating import accounts
from payments_worker.services.settlement.pull import pull_due
from payments_worker.store.settlement import runs
from tests.providers.builtin.toss_double import API_KEY, DAY, TossDouble
from tests.providers.serving import served
from tests.settlement.helpers import row


def test_a_refused_account_holds_up_no_other_and_its_transactions_are_not_called_missing(make_desk):
    toss = TossDouble()
    with served(toss.handle) as url:
        desk = make_desk(adapter="toss", base_url=url, per_merchant=True, callback_secret=[])
        world = desk.world
        world.clock.time = datetime(2027, 1, 2, 3, tzinfo=UTC)
        for merchant, key in (("a", "revoked"), ("b", API_KEY)):
            accounts.put(world.core, "van_a", merchant, {"api_key": key}, "oncall")
            desk.given(f"listed-{merchant}", currency="KRW", merchant_id=merchant)
            desk.given(f"absent-{merchant}", "SUCCESS", currency="KRW", merchant_id=merchant)
            toss.approve(toss.transaction(f"listed-{merchant}"))

        world.clock.time += timedelta(days=1, hours=1)
        assert pull_due(world.core) == {"van_a": [DAY]}
        world.clock.time += timedelta(days=3)
        pull_due(world.core)

    assert (world.state("listed-a"), world.state("listed-b")) == ("TIMEOUT", "SUCCESS")
    assert world.cases() == [("absent-b", "missing")]
    assert {each.merchant_id for each in runs.unfinished_pulls(world.core.database)} == {"a"}
    accounts.remove(world.core, "van_a", "a", "oncall")
    assert runs.unfinished_pulls(world.core.database) == []


def test_a_file_of_one_merchant_settles_no_other(desk):
    desk.given("of-a", merchant_id="a")
    desk.given("of-b", merchant_id="b")

    result = desk.reconcile(row("of-a"), row("of-b"), options=["--merchant", "a"])

    assert (result["not_ours"], desk.world.state("of-a"), desk.world.state("of-b")) == (
        1,
        "SUCCESS",
        "TIMEOUT",
    )
