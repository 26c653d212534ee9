"""What each sort of row that an adapter can pull does to a charge."""

from datetime import date

from payments_worker.domain.evidence import Status
from payments_worker.providers.settlement import SettlementRow
from payments_worker.services.settlement.pull import reconcile_day

DAY = date(2027, 1, 4)


def pulled(status, amount_minor, row_id, **more):
    return SettlementRow("t", Status(status), amount_minor, "EUR", DAY, row_id, **more)


PAID = pulled("SUCCESS", 4990, "c")
PARTS = [pulled("REVERSED", 990, "r1", is_part=True), pulled("REVERSED", 4000, "r2", is_part=True)]


def test_refunds_in_parts_reverse_a_charge_only_when_they_add_up(desk):
    desk.given("t")

    reconcile_day(desk.world.core, "van_a", DAY, [PAID, PARTS[0]])
    assert desk.world.state("t") == "SUCCESS"

    reconcile_day(desk.world.core, "van_a", DAY, [PAID, *PARTS])
    assert desk.world.state("t") == "REVERSED"


def test_a_refund_that_came_back_leaves_the_charge_paid(desk):
    desk.given("t")
    came_back = pulled("REVERSED", 4000, "r3", is_part=True, undone=True)

    reconcile_day(desk.world.core, "van_a", DAY, [PAID, *PARTS, came_back])

    assert desk.world.state("t") == "SUCCESS"


def test_a_reversed_charge_waits_for_the_rest_of_its_refunds(desk):
    desk.given("t", "REVERSED")

    assert not reconcile_day(desk.world.core, "van_a", DAY, [PAID, PARTS[0]])
    assert reconcile_day(desk.world.core, "van_a", DAY, [PAID, *PARTS])
    assert desk.world.cases() == []
