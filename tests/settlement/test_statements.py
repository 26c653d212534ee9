"""Banks' statements. The two samples hold the same bookings."""

import re
from pathlib import Path

import pytest

SAMPLES = Path(__file__).with_name("samples")
CAMT, MT940 = ((SAMPLES / name).read_text() for name in ("statement.xml", "statement.sta"))
BOUNCED = "payout-2027-01-04-000000000000002"
# Version 2 has a bare status, and a payment's amount only among its details.
CAMT_054 = re.sub(
    r"</Refs>(<Amt .*?</Amt>)",
    r"</Refs><AmtDtls><TxAmt>\1</TxAmt></AmtDtls>",
    re.sub(r"<Sts><Cd>(\w+)</Cd>|<Bal>.*</Bal>", lambda found: f"<Sts>{found[1]}" if found[1] else "", CAMT)
    .replace("camt.053.001.08", "camt.054.001.02")
    .replace("BkToCstmrStmt", "BkToCstmrDbtCdtNtfctn")
    .replace("Stmt>", "Ntfctn>"),
)
FORMS = {
    "camt.053": CAMT,
    "camt.054": CAMT_054,
    "prefixed, on one line": re.sub(r"<(/?)(?=\w)", r"<\1c:", CAMT)
    .replace("xmlns", "xmlns:c")
    .replace("\n", ""),
    "mt940": MT940,
    "enveloped": "{1:F01BANKDEFFXXXX}{2:O940BANKDEFFXXXXN}{4:" + MT940.replace("\n", "\r\n").rstrip() + "}",
}


def save(desk, text):
    path = desk.directory / "statement"
    path.write_bytes(text.encode())
    return path


def mt940(*lines):
    return "\n".join([":20:1", ":25:1", ":60F:C270103EUR0,", *lines, ":62F:C270104EUR0,"])


def test_every_form_settles_batches_and_returns_alike_and_only_once(desk):
    desk.given("payout-1", kind="transfer", amount_minor=123450)
    desk.given(BOUNCED, kind="transfer")
    desk.given("payout-3", kind="transfer")
    desk.given("debit-1")
    expected = {"rows": 5, "matched": 4, "resolved": 3, "not_ours": 1, "exceptions": []}

    assert {form: desk.read(save(desk, text), "--dry-run") for form, text in FORMS.items()} == dict.fromkeys(
        FORMS, expected
    )
    for text in FORMS.values():
        assert desk.read(save(desk, text))["exceptions"] == []

    states = map(desk.world.state, ("payout-1", BOUNCED, "payout-3", "debit-1"))
    assert list(states) == ["SUCCESS", "REVERSED", "TIMEOUT", "SUCCESS"]
    assert (desk.told("payout-1"), desk.told(BOUNCED)) == (["succeeded"], ["reversed"])


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        ("transfer", [":61:270105RD49,90NTRFt"]),
        ("transfer", [":61:270105C49,90NRTIt//B2"]),
        ("charge", [":61:270105D52,90NDDTEREF", "/OCMT/EUR49,90/", ":86:/RTRN/MD06//EREF/t/"]),
    ],
)
def test_a_return_in_a_later_statement_takes_the_payment_back(desk, kind, lines):
    desk.given("t", "SUCCESS", kind=kind)

    assert desk.read(save(desk, mt940(*lines)))["exceptions"] == []
    assert desk.world.state("t") == "REVERSED"


def test_an_unmarked_credit_never_pays_a_transfer(make_desk):
    desk = make_desk(settlement={"statuses": {"N544": "taken_back"}})
    desk.given("t", kind="transfer")

    assert "the code 'NMSC', on a credit" in desk.invoke(save(desk, mt940(":61:270105C49,90NMSCt"))).stderr
    assert desk.world.state("t") == "TIMEOUT"
    desk.read(save(desk, mt940(":61:270105C49,90N544t")))
    assert desk.world.state("t") == "REVERSED"


def test_a_reference_is_never_cut_to_anothers_length(desk):
    desk.given("sixteen-letters-", kind="transfer")
    desk.given("sixteen-letters-2", kind="transfer")

    desk.read(save(desk, mt940(":61:270105D49,90NTRFsixteen-letters-2//B1")))

    assert (desk.world.state("sixteen-letters-"), desk.world.state("sixteen-letters-2")) == (
        "TIMEOUT",
        "SUCCESS",
    )


def test_a_statement_that_is_not_whole_changes_nothing(desk):
    desk.given("payout-1", kind="transfer", amount_minor=123450)
    faults = {
        "XML cannot be read": CAMT[:-40],
        "DTDForbidden": CAMT.replace("<Document", '<!DOCTYPE d [<!ENTITY e "x">]><Document'),
        "neither camt.053 nor camt.054": "<Document><CstmrPmtStsRpt/></Document>",
        "entry 1 has a payment without an amount": CAMT.replace('<Amt Ccy="EUR">49.9</Amt>', ""),
        "line 15: the statement has no closing balance": MT940[:-40],
        "line 15: the statement has a field": MT940.replace(":61:270104D3,", ":61:27D3,"),
        "without its transaction type": MT940.replace("C49,90NDDTEREF", "C49,90"),
    }
    for said, text in faults.items():
        result = desk.invoke(save(desk, text))
        assert (result.exit_code, desk.world.state("payout-1")) == (1, "TIMEOUT")
        assert said in result.stderr
