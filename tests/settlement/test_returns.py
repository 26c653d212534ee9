"""Money that goes back, as exports and Adyen's journal write it."""

import pytest

from tests.support.pages import snippets

PLAIN = "transaction_id,amount,currency,status"
JOURNAL = "Merchant Reference,Type,Gross Currency,Gross Debit (GC),Gross Credit (GC),Modification Reference"


def books(desk, name):
    transaction = desk.world.transaction(name)
    return transaction.state, transaction.returned_minor


def test_an_export_with_one_row_for_each_payment_is_read_by_what_remains(make_desk):
    desk = make_desk(settlement={"columns": {"remaining": "잔액"}})
    desk.given("k1", amount_minor=10000, currency="KRW")
    header = f"{PLAIN},잔액,date"

    for _ in range(2):
        result = desk.reconcile("k1,10000,KRW,부분취소,7000,2027-01-04", header=header)
        assert (result["matched"], result["exceptions"], books(desk, "k1")) == (1, [], ("SUCCESS", 3000))
    desk.reconcile("k1,10000,KRW,부분취소,2000,2027-01-05", header=header)
    assert books(desk, "k1") == ("SUCCESS", 8000)
    desk.reconcile("k1,10000,KRW,취소,0,2027-01-06", header=header)

    assert (books(desk, "k1"), desk.world.cases()) == (("REVERSED", 10000), [])


def test_the_export_in_the_docs(desk):
    desk.given("order-1")
    desk.given("order-2")
    header, *rows = snippets("report-files.md", "csv")[0].splitlines()

    desk.reconcile(*rows, header=header)

    assert (books(desk, "order-1"), books(desk, "order-2")) == (("SUCCESS", 990), ("REVERSED", 4990))


def test_a_refund_that_a_callback_and_a_row_both_report_counts_once(desk):
    desk.given("t")
    desk.world.callback("t", "SUCCESS", returned_minor=990)

    desk.reconcile("t,49.90,EUR,paid", "t,9.90,EUR,refund", header=PLAIN)

    assert books(desk, "t") == ("SUCCESS", 990)


def test_a_refunded_amount_is_read_with_no_mapping(desk):
    rows = ["all,49.90,EUR,Paid,49.90", "part,49.90,EUR,Paid,9.90", "none,49.90,EUR,Paid,0.00"]
    for name in ("all", "part", "none"):
        desk.given(name)
    ledger = desk.file(*rows, header=f"{PLAIN},Amount Refunded", name="ledger.csv")

    result = desk.reconcile(*rows, header=f"{PLAIN},refunded_amount", options=["--ledger", ledger])

    assert (result["rows"], result["matched"], result["not_ours"], result["exceptions"]) == (3, 3, 0, [])
    assert desk.told("all") == ["reversed"]
    assert (books(desk, "part"), books(desk, "none")) == (("SUCCESS", 990), ("SUCCESS", 0))


@pytest.mark.parametrize(
    ("later", "after"),
    [
        (["Chargeback,EUR,49.90,"], ("REVERSED", 4990)),
        (["Chargeback,EUR,10.00,"], ("SUCCESS", 1000)),
        (["Chargeback,EUR,49.90,", "ChargebackReversed,EUR,,49.90"], ("SUCCESS", 0)),
        (
            ["Chargeback,EUR,49.90,", "ChargebackReversed,EUR,,49.90", "SecondChargeback,EUR,49.90,"],
            ("REVERSED", 4990),
        ),
        (["CaptureFailed,EUR,49.90,"], ("REVERSED", 4990)),
        (["SettledReversed,EUR,49.90,"], ("REVERSED", 4990)),
        (["Refunded,EUR,49.90,", "RefundFailed,EUR,,49.90"], ("SUCCESS", 0)),
        (["RefundedExternallyWithInfo,EUR,49.90,", "RefundNotCleared,EUR,,49.90"], ("SUCCESS", 0)),
        (["AuthorisationSchemeFee,,,"], ("SUCCESS", 0)),
    ],
)
def test_adyens_journal_types(desk, later, after):
    desk.given("t")
    rows = [
        f"t,{each},M{number}" for number, each in enumerate(["SettledExternallyWithInfo,EUR,,49.90", *later])
    ]

    desk.reconcile(*rows, header=JOURNAL)

    assert books(desk, "t") == after


def test_money_taken_back_is_told_as_returned_and_opens_a_case(desk):
    desk.given("t", "SUCCESS")

    desk.reconcile("t,49.90,EUR,Returned", header=PLAIN)

    assert (desk.world.state("t"), desk.world.transaction("t").reversal_reason) == ("REVERSED", "returned")
    assert [name for name, _ in desk.world.cases()] == ["t"]


def test_a_settled_row_names_our_capture_but_never_pays_a_refund(desk):
    desk.given("t", "SUCCESS", captured=False)
    desk.given("capture", kind="capture", original_transaction_id="t")
    desk.given("refund", kind="refund", original_transaction_id="other")
    rows = ["t,Settled,EUR,,49.90,M1,capture", "other,Settled,EUR,,49.90,M2,refund"]

    result = desk.reconcile(*rows, header=f"{JOURNAL},Modification Merchant Reference")

    assert (desk.world.state("capture"), desk.world.state("refund")) == ("SUCCESS", "TIMEOUT")
    assert (result["exceptions"], desk.world.cases(), desk.world.transaction("t").paid_minor) == (
        [],
        [],
        4990,
    )
