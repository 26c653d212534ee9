"""status, list and show."""

import csv
import json
from datetime import timedelta

import pytest

from payments_worker.services.inbound import intake
from payments_worker.store import search

SILENT = {"inquiries": ("error",), "repeat_last": True}


def test_filters_pick_the_transactions_that_meet_them_all(cli, world):
    world.seed("paid")
    world.script("stuck", **SILENT)
    world.report("paid", merchant_id="m1", order_id="order-9", payment_id="pay-9")
    world.report("stuck", merchant_id="m2")
    world.run(minutes=11)
    world.report("fresh", provider="van_b", merchant_id="m2")
    reference = world.transaction("paid").provider_reference

    for arguments, expected in {
        (): ["fresh", "stuck", "paid"],
        ("--limit", 1): ["fresh"],
        ("--state", "open"): ["fresh", "stuck"],
        ("--state", "success,failed"): ["paid"],
        ("--state", "open", "--state", "SUCCESS", "--provider", "van_a"): ["stuck", "paid"],
        ("--state", "open", "--provider", "van_b"): ["fresh"],
        ("--queue", "focused"): ["stuck"],
        ("--queue", "payments.inquiry"): ["fresh"],
        ("--case", "focused"): ["stuck"],
        ("--merchant", "m2", "--since", "5m"): ["fresh"],
        ("--until", "2027-01-04T18:05+09:00"): ["stuck", "paid"],
        ("--reference", "order-9"): ["paid"],
        ("--reference", "pay-9"): ["paid"],
        ("--reference", reference): ["paid"],
        ("--reference", "stuck", "--state", "open"): ["stuck"],
    }.items():
        assert cli.listed(*arguments) == expected, arguments


def test_a_bad_filter_is_an_error_and_never_an_empty_list(cli):
    for option, value, hint in [
        ("--provider", "van_z", "van_a, van_b"),
        ("--provider", "", "provider"),
        ("--state", "stuck", "TIMEOUT"),
        ("--since", "last week", "2h"),
        ("--queue", "slow", "focused"),
    ]:
        assert hint in cli("list", option, value, status=1).stderr


@pytest.mark.parametrize("states", [(), ("open",)])
def test_pages_hold_each_transaction_once_when_times_are_equal(world, states):
    for batch in "ab":
        intake.report_timeouts(world.core, [world.fields(f"{batch}_{n}") for n in range(5)])
        world.clock.time += timedelta(seconds=1)
    wanted, seen, after = search.Filter(states=states), [], None
    for _ in range(4):
        page = search.page(world.core.database, wanted, after=after, most=3)
        seen += [each.id for each in page.transactions]
        after = page.next and search.Cursor.parse(str(page.next))
    assert (seen, after) == ([f"{batch}_{n}" for batch in "ba" for n in range(4, -1, -1)], None)


def test_unresolved_as_of_follows_a_transaction_that_is_reopened_and_closed_again(cli, world):
    def tell(status):
        fields = {"transaction_id": "t", "provider": "van_a", "amount_minor": 4990, "currency": "EUR"}
        assert world.api.post("/v1/evidence", json=fields | {"status": status}).is_success

    world.report("t")
    world.run(minutes=20)
    assert world.transaction("t").code == "no_record"
    world.script("t", **SILENT)
    tell("PROCESSING")
    world.run(minutes=10)
    tell("FAILED")
    world.run(minutes=10)
    tell("SUCCESS")

    times = ["08:59", "09:05", "09:15", "09:25", "09:35", "09:45"]
    assert [at for at in times if cli.listed("--unresolved-as-of", f"2027-01-04T{at}Z")] == ["09:05", "09:25"]


def test_exports_keep_text_as_text_and_never_hold_the_request(cli, world, tmp_path):
    world.report("=1+1", order_id="00123", request={"card": "4242424242424242"}, metadata={"name": "김"})
    cli("list", "--output", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["transaction_id"], row["order_id"], row["amount"]) == ("'=1+1", "'00123", "49.90")
    line = json.loads(cli("list", "--jsonl").stdout)
    assert (line["transaction_id"], line["metadata"]) == ("=1+1", {"name": "김"})
    assert not [name for name in [*row, *line] if "request" in name or "sealed" in name]
    assert cli.json("redrive", "--file", tmp_path / "out.csv")["results"][0]["transaction_id"] == "=1+1"
    assert "No such file" in cli("list", "-o", tmp_path / "gone" / "out.csv", status=1).stderr


def test_show_tells_the_story_and_what_comes_next(cli, world):
    world.script("t", **SILENT)
    world.report("t")
    world.run(minutes=11)
    cli("redrive", "t", "--actor", "kim", "--reason", "the VAN is back")
    text = cli("show", "t").stdout
    story = ["49.90 EUR", "read timeout", "Inquiry: no answer", "focused queue", "by kim (the VAN is back)"]
    places = [text.index(each) for each in [*story, "Open case", "Next: Ask van_a"]]
    assert places == sorted(places)

    cli("providers", "mode", "van_a", "paused")
    assert "its mode is paused" in cli("show", "t").stdout


def test_show_finds_by_any_reference_and_prints_the_apis_documents(cli, world):
    world.seed("t")
    world.report("t", payment_id="p", order_id="o")
    world.run(seconds=1)
    document = world.api.get("/v1/transactions/t").json()
    for reference in ("t", "o", document["provider_reference"]):
        assert cli.json("show", reference) == document
    assert cli.json("show", "p") == world.api.get("/v1/payments/p").json()
    assert "Nothing more is planned" in cli("show", "p").stdout

    world.report("u", order_id="o")
    assert "u, t" in cli("show", "o", status=1).stderr
    assert "there is no" in cli("show", "nothing", status=1).stderr


def test_users_text_is_neither_markup_nor_a_terminal_command(cli, world):
    name = "[red]:smile:[/x]\u202e"
    world.report(name)
    for arguments in (["list"], ["show", name], ["redrive", name, "--dry-run"]):
        assert "[red]:smile:[/x]\\u202e" in cli(*arguments).stdout
    assert "\x1b" not in cli("show", "a\x1b[2J", status=1).stderr


def test_status_counts_what_is_open_and_names_what_is_wrong(cli, world):
    world.seed("paid")
    world.script("stuck", **SILENT)
    world.report("paid")
    world.report("stuck")
    world.run(minutes=11)
    world.report("waiting", provider="van_b")
    world.clock.time += timedelta(minutes=2)

    status = cli.json("status")
    assert (status["open"], status["focused"], status["open_cases"]) == (2, 1, 1)
    assert status["last_24_hours"] == {"TIMEOUT": 2, "SUCCESS": 1}
    assert [each["overdue_seconds"] > 0 for each in status["providers"]] == [False, True]
    text = cli("status").stdout
    assert "The sweep has not run yet" in text
    assert "Calls to van_b are over a minute late" in text
