from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from payments_worker.domain.settlement.days import Calendar, days_between, period
from tests.settlement.helpers import row


def test_a_success_is_missing_once_the_lag_has_passed_and_until_a_file_lists_it(desk):
    world = desk.world
    for name, status in (("phantom", "SUCCESS"), ("listed", "SUCCESS"), ("failed", "FAILED"), ("open", None)):
        desk.given(name, status)
    desk.given("held", "SUCCESS", captured=False)
    desk.given("elsewhere", "SUCCESS", provider="van_b")
    desk.given("day-before", "SUCCESS", sent_at=world.clock.time - timedelta(days=1))
    assert desk.reconcile(row("listed"))["exceptions"] == []

    world.clock.time += timedelta(days=3)
    assert desk.reconcile(row("other", day="2027-01-06"))["exceptions"] == []
    world.clock.time += timedelta(days=1)
    assert desk.reconcile(row("other", day="2027-01-07"))["exceptions"] == [("missing", "phantom", None)]
    world.clock.time += timedelta(days=1)
    assert desk.reconcile(row("other", day="2027-01-08"))["exceptions"] == []
    before = desk.records()
    assert desk.reconcile(row("listed"))["exceptions"] == [("missing", "phantom", None)]
    assert desk.records() == before
    assert (world.state("phantom"), world.cases()) == ("SUCCESS", [("phantom", "missing")])

    assert desk.reconcile(row("phantom", day="2027-01-09"))["matched"] == 1
    assert world.cases() == []


def test_a_row_that_went_by_before_its_report_is_not_called_missing(desk):
    world = desk.world
    desk.reconcile(row("slow"))
    world.clock.time += timedelta(hours=1)
    desk.given("slow", "SUCCESS", sent_at=world.started_at)
    world.clock.time += timedelta(days=9)

    assert desk.reconcile(row("other", day="2027-01-12"))["exceptions"] == []


def test_the_day_ends_at_the_providers_cut_off_in_its_zone(make_desk):
    desk = make_desk(timezone="Asia/Seoul", settlement={"cut_off": "23:00", "lag": "1d", "lists": "charge"})
    desk.world.clock.time = closing = datetime(2027, 1, 4, 14, tzinfo=UTC)
    desk.given("before", "SUCCESS", sent_at=closing - timedelta(minutes=1))
    desk.given("refund", "SUCCESS", sent_at=closing - timedelta(minutes=1), kind="refund")
    desk.given("after", "SUCCESS", sent_at=closing)
    desk.given("eve", "SUCCESS", sent_at=closing - timedelta(hours=25))
    rows = [row("a", day="2027-01-03 23:30"), row("b", day="2027-01-04 22:00")]

    desk.world.clock.time = closing + timedelta(hours=23)
    assert desk.reconcile(*rows)["exceptions"] == []
    desk.world.clock.time = closing + timedelta(days=9)
    assert desk.reconcile(*rows)["exceptions"] == [("missing", "before", None)]


def test_a_file_without_dates_needs_its_period_named(desk):
    desk.given("phantom", "SUCCESS")
    desk.world.clock.time += timedelta(days=9)
    path = desk.file("other,1.00,EUR", header="transaction_id,amount,currency")

    assert "give --period" in desk.invoke(path).stdout
    assert desk.world.cases() == []
    assert desk.read(path, "--period", "2027-01-04", "2027-01-04")["exceptions"] == [
        ("missing", "phantom", None)
    ]


def test_rows_dated_by_settlement_need_every_weekday_of_the_lag():
    calendar = Calendar(ZoneInfo("UTC"), time(), timedelta(days=3), dated_by_settlement=True)
    friday, monday, now = date(2027, 1, 8), date(2027, 1, 11), datetime(2027, 2, 1, tzinfo=UTC)

    assert calendar.overdue({friday}, now) == set()
    assert calendar.overdue({friday, monday}, now) == {friday}


def test_an_early_cut_off_closes_the_day_before():
    calendar = Calendar(ZoneInfo("UTC"), time(2), timedelta(), dated_by_settlement=False)

    assert [calendar.day_of(datetime(2027, 1, 5, hour, tzinfo=UTC)).day for hour in (1, 2)] == [4, 5]


def test_a_stray_date_does_not_stretch_the_period():
    stray, first, last = date(2026, 11, 1), date(2027, 1, 4), date(2027, 1, 8)

    assert period([last, stray, first]) == {stray, *days_between(first, last)}
