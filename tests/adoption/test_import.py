import json
import unicodedata

import pytest
import xlsxwriter
from click.testing import CliRunner

from payments_worker.cli import main
from payments_worker.files import FileError
from payments_worker.services.backlog import imports
from payments_worker.services.backlog.headers import ignored_columns

HEADER = "transaction_id,provider,amount_minor,currency,sent_at"
SENT = "2027-01-03T10:00:00Z"


@pytest.fixture
def run(tmp_path, monkeypatch):
    def run(world, lines, *options, encoding="utf-8", terminal="utf-8"):
        monkeypatch.setattr("payments_worker.cli.context.open_core", lambda: world.core)
        path = tmp_path / "backlog"
        if lines is not None:
            path.write_text("\n".join(lines) + "\n", encoding)
        done = CliRunner(terminal).invoke(main, ["import", str(path), *options], catch_exceptions=False)
        if "--json" in options:
            # The world's own log may come first.
            done.json = json.loads(done.stdout[done.stdout.index("{\n") :])
        return done

    return run


def rows(count, provider="van_a"):
    return [f"{provider}-{n},{provider},4990,EUR,{SENT}" for n in range(count)]


def test_a_backlog_is_resolved_without_a_notice_and_only_once(world, run):
    world.seed("van_a-0")
    world.seed("van_a-1", status="FAILED", code="05")

    rehearsal = run(world, [HEADER, *rows(2)], "--dry-run")
    assert "Would import 2" in rehearsal.stdout
    assert "99.80 EUR" in rehearsal.stdout
    assert world.transaction("van_a-0") is None

    assert run(world, None, "--json").json["accepted"] == 2
    world.run(minutes=1)
    again = run(world, None, "--json")
    world.run(minutes=1)

    assert (again.exit_code, again.json["accepted"], again.json["repeated"]) == (0, 0, 2)
    assert [world.events(f"van_a-{n}") for n in (0, 1)] == [["succeeded"], ["failed"]]


def test_first_inquiries_keep_to_each_providers_rate_across_batches_and_runs(world, run, monkeypatch):
    monkeypatch.setattr(imports, "BATCH", 4)
    for name in world.providers:
        for n in range(6):
            world.seed(f"{name}-{n}", name)

    run(world, [HEADER, *rows(3)], "--rate", "0.5")
    run(world, [HEADER, *rows(6), *rows(2, "van_b")], "--rate", "0.5")
    world.report("fresh")
    world.run(seconds=20)

    assert [world.calls(f"van_a-{n}", "inquiry") for n in range(6)] == [[0], [2], [4], [6], [8], [10]]
    assert [world.calls(f"van_b-{n}", "inquiry", "van_b") for n in range(2)] == [[0], [2]]
    assert world.calls("fresh", "inquiry") == [0]


def test_a_row_that_waits_its_turn_is_focused_ten_minutes_after_its_first_inquiry(world, run):
    world.van_a.configure({"outage": "error"})
    run(world, [HEADER, *rows(2)], "--rate", "0.01")

    world.run(seconds=699)
    assert world.cases() == [("van_a-0", "focused")]
    world.run(seconds=2)
    assert ("van_a-1", "focused") in world.cases()


def test_an_import_moves_no_money(make_world, run):
    world = make_world(providers={"van_a": {"idempotency_window": "24h"}})
    world.seed("twin-1")
    world.seed("twin-2")
    reports = [world.fields("lost", timeout_type="connection", request={"card": "tok"})]
    reports += [world.fields(name, payment_id="p") for name in ("twin-1", "twin-2")]

    assert run(world, map(json.dumps, reports)).exit_code == 0
    world.run(minutes=9, seconds=30)

    assert world.transaction("lost").code == "no_record"
    assert [each.transaction_id for each in world.van_a.ledger.movements()] == ["twin-1", "twin-2"]
    assert world.cases() == [("twin-2", "paid_twice")]


def test_a_spreadsheets_csv_is_read_with_the_options_given(world, run):
    lines = [
        "Timeouts of January",
        "Transaction ID;AMOUNT;Sent At;Order-Id;Kind;Metadata;Clerk",
        't-1;1.234,50;02/01/2027 18:30;Café 7;Transfer;"{""cart"": 7}";Zoë',
        "Total;1.234,50;;;;;",
    ]
    options = "--provider van_b --currency eur --timezone Asia/Seoul --date-order dmy --encoding cp1252"

    done = run(world, lines, *options.split(), "--timeout-type", "socket", "--json", encoding="cp1252")

    found = world.transaction("t-1")
    assert (done.exit_code, done.json["skipped"], done.json["amounts_minor"]) == (0, 1, {"EUR": 123450})
    assert (found.provider, found.kind, found.timeout_type) == ("van_b", "transfer", "socket")
    assert (found.order_id, found.metadata) == ("Café 7", {"cart": 7})
    assert found.sent_at.isoformat() == "2027-01-02T09:30:00+00:00"


def test_a_workbook_is_read_too(world, run, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "backlog") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["Transaction Id", "Provider", "Amount", "Currency", "Sent at"])
        sheet.write_row(1, 0, [8841, "VAN_A", 1.005, "KWD", SENT])

    assert run(world, None).exit_code == 0
    assert world.transaction("8841").amount_minor == 1005


def test_each_bad_row_is_named_by_its_line_and_stops_no_other(world, run):
    world.report("known")
    lines = [
        HEADER + ",amount",
        f"a-1,van_x,4990,EUR,{SENT},",
        f"a-2,van_a,49.90,EUR,{SENT},",
        "a-3,van_a,4990,EUR,2027-01-03 10:00,",
        f"a-4,van_a,4990,EUR,{SENT},50.00",
        f"known,van_a,1,EUR,{SENT},",
        f"a-6,van_a,4990,EUR,{SENT},,extra",
        f"a-7,van_a,,EUR,{SENT},",
        f"1001.0,van_a,4990,EUR,{SENT},",
        f"good-1,van_a,4990,EUR,{SENT},49.90",
    ]

    done = run(world, lines, "--json")

    causes = [
        "not a configured",
        "whole number",
        "`timezone`",
        "keep one",
        "another amount",
        "cells",
        "neither",
        "gained a .0",
    ]
    assert (done.exit_code, done.json["accepted"], done.json["refused"]) == (1, 1, 8)
    for line, (problem, cause) in enumerate(zip(done.json["problems"], causes, strict=True), 2):
        assert problem["line"] == line
        assert cause in problem["detail"]
    assert "has no time zone; set --timezone" in done.stderr
    assert "line 3 (a-2): amount_minor: '49.90' is not a whole number" in done.stderr


def test_a_file_that_breaks_off_keeps_the_rows_before_and_says_so(world, run):
    done = run(world, [HEADER, *rows(2), '"open-quote,van_a'])

    assert (done.exit_code, world.state("van_a-1")) == (1, "TIMEOUT")
    assert "line 4" in done.stderr
    assert "The rest was not read" in done.stderr


def test_a_file_that_leaves_things_open_is_told_the_options_that_settle_them(world, run, tmp_path):
    with xlsxwriter.Workbook(tmp_path / "backlog") as book:
        for name in ("Jan", "Feb"):
            sheet = book.add_worksheet(name)
            sheet.write_row(0, 0, ["transaction_id", "amount", "currency", "sent_at"])
            sheet.write_row(1, 0, [f"{name}-1", "1,234", "KWD", SENT])
    options = []

    for option, value in [("--provider", "van_a"), ("--sheet", "Feb"), ("--decimal-separator", ",")]:
        assert option in run(world, None, *options).stderr
        options += [option, value]

    assert run(world, None, *options, "--kind", "transfer").exit_code == 0
    assert (world.transaction("Feb-1").amount_minor, world.transaction("Feb-1").kind) == (1234, "transfer")


def test_a_file_without_amounts_is_refused_whole(world, run):
    done = run(world, ["transaction_id,provider,currency,sent_at", f"t-1,van_a,EUR,{SENT}"])

    assert done.exit_code == 1
    assert "no column 'amount_minor' or 'amount'" in done.stderr


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_the_result_names_the_columns_that_were_ignored(world, run, options):
    lines = [HEADER + ",Status,,payment_method", rows(1)[0] + ",TIMEOUT,,card"]

    assert "Ignored columns: Status, payment_method." in run(world, lines, *options).stdout
    assert run(world, None, "--json", *options).json["ignored_columns"] == ["Status", "payment_method"]


def test_a_name_that_the_terminal_cannot_show_is_escaped(world, run):
    done = run(world, [HEADER + ",비고", *rows(1)], terminal="latin-1")

    assert r"Ignored columns: \ube44\uace0." in done.stdout


def test_a_misspelt_column_refuses_the_file_whole(world, run):
    done = run(world, [HEADER + ",Paymnet ID", rows(1)[0] + ",p"])

    assert (done.exit_code, world.transaction("van_a-0")) == (1, None)
    assert "line 1: 'Paymnet ID' looks like a misspelling of the column 'payment_id'. Name it" in done.stderr


@pytest.mark.parametrize("form", ["joined files", "json lines"])
def test_a_misspelling_further_down_stops_the_import_there(world, run, form):
    lines = [HEADER + ",clerk", rows(2)[0] + ",Zoe", HEADER + ",knid", rows(2)[1] + ",transfer"]
    if form == "json lines":
        first, second = world.fields("van_a-0", clerk="Zoe"), world.fields("van_a-1", knid="transfer")
        lines = [json.dumps(first), "", json.dumps(second)]

    done = run(world, lines, "--json")

    assert (done.exit_code, done.json["accepted"], done.json["ignored_columns"]) == (1, 1, ["clerk"])
    assert done.json["stopped"].startswith("line 3: 'knid' looks like")
    assert world.transaction("van_a-1") is None


def test_each_slip_of_the_finger_is_refused_unless_the_real_column_is_there_too():
    for name in ("payment_id", "idempotency_key", "kind"):
        ours = name.replace("_", "")
        for at in range(len(ours)):
            before, letter, after = ours[:at], ours[at], ours[at + 1 :]
            slips = {after, "x" + after, letter * 2 + after, after[:1] + letter + after[1:]}
            for slip in {before + each for each in slips} - {ours}:
                with pytest.raises(FileError, match=f"the column '{name}'"):
                    ignored_columns([slip])
                assert ignored_columns([slip, name]) == [slip]
    with pytest.raises(FileError, match="'idempotency_key'"):
        ignored_columns(["idempotent_key"])


def test_the_usual_extra_columns_of_an_export_are_not_taken_for_misspellings():
    names = """
        payment_method payment_date payment_type payment_mode payment_status paid paid_at parent_id
        order_date order_no order_paid order_total created_at updated_at settled_at sent_by status state
        id uid merchant_name merchant_city provider_name provider_id provider_fee transaction_date
        transaction_type transaction_time account count discount amount_major amount_net currency_code
        duration timeout timeout_ms bin brand pin link type renewed comment method fingerprint reference
        customer_id request 비고
    """
    extras = names.split()

    assert ignored_columns([*HEADER.split(","), *extras]) == extras


def test_an_ignored_column_that_gives_another_kind_provider_or_currency_refuses_its_row(world, run):
    lines = [
        "transaction_id,amount_minor,sent_at,Type,PSP,Ccy,Payment Method",
        f"plain,100,{SENT},sale,van_a,EUR,transfer",
        f"refund,100,{SENT},Refund,,,",
        f"elsewhere,100,{SENT},,VAN_B,,",
        f"won,100,{SENT},,,KRW,",
    ]

    done = run(world, lines, "--provider", "van_a", "--currency", "EUR", "--json")

    assert (done.exit_code, done.json["accepted"]) == (1, 1)
    assert [each["detail"].split(",")[0] for each in done.json["problems"]] == [
        "'Refund' under 'Type'",
        "'VAN_B' under 'PSP'",
        "'KRW' under 'Ccy'",
    ]


def test_an_id_saved_in_pieces_is_the_same_id(world, run):
    whole, known = "주문-1", unicodedata.normalize("NFD", "café-1")
    world.report(known)
    lines = [f"{unicodedata.normalize('NFD', each)},van_a,4990,EUR,{SENT}" for each in (whole, known)]

    done = run(world, [HEADER, *lines], "--json")

    assert (done.json["accepted"], done.json["repeated"], world.state(whole)) == (1, 1, "TIMEOUT")
