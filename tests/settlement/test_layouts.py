"""Files that a careless reader would take for payments."""

import tomllib
import unicodedata

import pytest
import xlsxwriter
from pydantic import ValidationError

from payments_worker.settings.settlement import Layout
from tests.support.pages import snippets

PLAIN = "transaction_id,amount,currency"


def refusal(desk, header, *rows, options=()):
    before = desk.records()
    result = desk.invoke(desk.file(*rows, header=header), *options)
    assert (result.exit_code, desk.records()) == (1, before), result.output
    return result.stderr


def test_a_status_under_another_common_heading_is_read(desk):
    for name in ("Settlement Status", "Outcome", "결제상태"):
        desk.given(name)
        desk.reconcile(f"{name},49.90,EUR,FAILED", header=f"{PLAIN},{name}")
        assert desk.world.state(name) == "FAILED"


def test_an_unread_column_that_tells_of_failure_or_return_stops_the_file_by_name(desk):
    desk.given("u1")
    telling = [
        *(
            ("Verdict", each)
            for each in ("FAILED", "Declined by issuer", "not_paid", "CaptureFailed", "결제실패")
        ),
        *(
            ("Remark", each)
            for each in ("Refund", "partially refunded", "Charged back", "RETURNED", "부분취소")
        ),
        ("Remark", unicodedata.normalize("NFD", "취소")),
        ("Refunded?", "Y"),
        ("Refund Status", "Completed"),
        ("취소일자", "20270105"),
        ("Decline Code", "51"),
        ("Success", "false"),
        ("Dr/Cr", "DR"),
    ]
    for name, cell in telling:
        for header, status in ((PLAIN, ""), (f"{PLAIN},status", ",SUCCESS")):
            said = refusal(desk, f"{header},{name}", f"u1,49.90,EUR{status},{cell}")
            assert repr(name) in said

    assert "'Verdict'" in refusal(desk, f"{PLAIN},Verdict", "u1,49.90,EUR,X", "other,1,EUR,failed")
    assert "'Stage'" in refusal(desk, f"{PLAIN},Stage", "u1,49.90,EUR,Pending")
    assert "'Rsp Code'" in refusal(desk, f"{PLAIN},Rsp Code", "u1,49.90,EUR,05")
    assert "'Note'" in refusal(desk, f"{PLAIN},status,Note", "u1,49.90,EUR,REFUND,failed")


def test_unread_columns_that_agree_or_say_nothing_stop_nothing(desk):
    for name in ("paid", "failed", "refunded"):
        desk.given(name)

    result = desk.reconcile(
        "paid,49.90,EUR,SUCCESS,Return ticket (취소불가),N,0000,https://shop.example/cancelled,yes,pending",
        "failed,49.90,EUR,FAILED,Declined by issuer,N,51,,yes,",
        "refunded,-49.90,EUR,SUCCESS,Refund,Y,0,,no,",
        header=f"{PLAIN},status,Description,Refunded,Error Code,Cancel URL,Refundable,Payout",
    )

    assert result["exceptions"] == []
    assert list(map(desk.world.state, ("paid", "failed", "refunded"))) == ["SUCCESS", "FAILED", "REVERSED"]


def test_a_column_can_be_declared_harmless(make_desk):
    desk = make_desk(settlement={"ignore_columns": ["product", "Type", "Provider"]})
    desk.given("t")

    desk.reconcile("t,49.90,EUR,Cancelled plans,visa,Visa", header=f"{PLAIN},Product,Type,Provider")

    assert desk.world.state("t") == "SUCCESS"


def test_a_joined_file_is_read_by_the_header_above_each_row(desk):
    desk.given("a")
    desk.given("b")

    assert "'Note'" in refusal(desk, PLAIN, "a,49.90,EUR", f"{PLAIN},Note", "b,49.90,EUR,failed")
    desk.reconcile("a,49.90,EUR", f"{PLAIN},status", "b,49.90,EUR,FAILED", header=PLAIN)

    assert (desk.world.state("a"), desk.world.state("b")) == ("SUCCESS", "FAILED")


def test_a_type_that_is_unclear_stops_the_file_until_it_is_mapped(make_desk):
    desk = make_desk(settlement={"statuses": {"21": "refund", "void cancelled": "ignore"}})
    desk.given("t")
    header = f"{PLAIN},status,Txn Type"

    assert "'RF' under 'Txn Type'" in refusal(desk, header, "t,49.90,EUR,SUCCESS,RF")
    assert "'RF' under 'Txn Type'" in refusal(desk, header, "t,49.90,EUR,FAILED,RF")
    assert "'refund cancelled' under 'Txn Type' and" in refusal(desk, header, "t,49.90,EUR,cancelled,refund")

    desk.reconcile("t,49.90,EUR,cancelled,void", "other,1,EUR,SUCCESS,RF", header=header)
    assert desk.world.state("t") == "TIMEOUT"
    desk.reconcile("t,49.90,EUR,SUCCESS,21", header=header)
    assert desk.world.state("t") == "REVERSED"


def test_another_providers_file_is_refused(desk):
    desk.given("t")

    assert "'van_b' under 'Provider' is not van_a" in refusal(desk, f"{PLAIN},Provider", "t,49.90,EUR,van_b")
    assert desk.reconcile("t,49.90,EUR,VAN A", header=f"{PLAIN},Provider")["resolved"] == 1


def test_a_ledger_is_read_as_carefully(desk):
    faults = {
        "Verdict,failed": "'failed' under 'Verdict'",
        "type,RF": "'RF' under 'type'",
        "provider,Van Alpha": "'Van Alpha' under 'provider' is not van_a",
    }
    for column, said in faults.items():
        name, cell = column.split(",")
        ledger = desk.file(f"t,49.90,EUR,{cell}", header=f"{PLAIN},{name}", name="ledger.csv")
        assert f"in the ledger, line 2: {said}" in refusal(
            desk, PLAIN, "t,49.90,EUR", options=["--ledger", ledger]
        )

    ledger = desk.file(unicodedata.normalize("NFD", "주문,1,EUR"), header=PLAIN, name="ledger.csv")
    assert desk.reconcile("주문,1,EUR", header=PLAIN, options=["--ledger", ledger])["exceptions"] == []


def test_a_partial_refund_of_the_whole_amount_is_never_a_full_one(desk):
    desk.given("k1", amount_minor=10000, currency="KRW")
    header = f"{PLAIN},status,잔액"

    assert "`remaining`" in refusal(desk, header, "k1,10000,KRW,부분취소,7000")
    desk.reconcile("k1,10000,KRW,승인,10000", "k1,3000,KRW,부분취소,7000", header=header)

    assert desk.world.state("k1") == "SUCCESS"


def test_totals_that_cannot_be_those_of_one_payment_stop_the_file(desk):
    desk.given("t")
    left, back = f"{PLAIN},status,Remaining", f"{PLAIN},status,Refunded Amount"

    assert "'Remaining'" in refusal(desk, left, "t,49.90,EUR,paid,0")
    assert "'Remaining'" in refusal(desk, left, "t,10.00,EUR,refund,39.90")
    assert "'Refunded Amount'" in refusal(desk, back, "t,49.90,EUR,paid,4990")
    assert "'Refunded Amount'" in refusal(desk, back, "t,49.90,EUR,paid,0", "t,49.90,EUR,refunded,49.90")


def test_a_row_of_gross_zero_is_a_fee_unless_nothing_was_asked(desk):
    desk.given("t")
    desk.given("only-a-fee")
    desk.given("card-check", amount_minor=0)

    result = desk.reconcile("t,49.90,EUR", "t,0.00,EUR", "only-a-fee,0,EUR", "card-check,0,EUR", header=PLAIN)

    assert (result["exceptions"], result["not_ours"], desk.world.cases()) == ([], 2, [])
    assert list(map(desk.world.state, ("t", "only-a-fee", "card-check"))) == ["SUCCESS", "TIMEOUT", "SUCCESS"]


def test_a_file_with_no_header_in_hundredths_with_a_debit_marker(make_desk):
    desk = make_desk(**tomllib.loads(snippets("report-files.md", "toml")[0])["providers"]["van_a"])
    desk.given("yen", amount_minor=1500, currency="JPY")
    desk.given("dinar", amount_minor=12500, currency="KWD")
    rows = ["SB;yen;150000;JPY;CR", "SB;dinar;1250;KWD;CR", "SB;dinar;1250;KWD;DR"]
    workbook = desk.directory / "report.xlsx"
    with xlsxwriter.Workbook(workbook) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate(rows):
            sheet.write_row(line, 1, row.split(";")[1:])

    assert "`decimals`" in refusal(desk, "SB;yen;150050;JPY;CR")
    assert "'X' under 'column 5'" in refusal(desk, "SB;yen;150000;JPY;X")
    assert "no column 5" in refusal(desk, "SB;yen;150000;JPY")
    from_workbook = desk.read(workbook, "--dry-run")
    result = desk.reconcile(*rows[1:], header=rows[0])

    assert (
        result == from_workbook == {"rows": 3, "matched": 3, "resolved": 2, "not_ours": 0, "exceptions": []}
    )
    assert (desk.world.state("yen"), desk.world.state("dinar")) == ("SUCCESS", "REVERSED")


@pytest.mark.parametrize(
    "layout",
    [
        {"decimals": 2},
        {"columns": {"amount": 3}},
        {"header": False},
        {"header": False, "columns": {"transaction_id": 1, "amount": 2}},
        {"header": False, "currency": "EUR", "columns": {"transaction_id": 1, "amount": "Gross"}},
    ],
)
def test_a_layout_that_cannot_work_is_refused(layout):
    with pytest.raises(ValidationError):
        Layout(**layout)
