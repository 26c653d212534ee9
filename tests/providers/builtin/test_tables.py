"""Each provider's page has tables of how it is read. They are whole by its specification, and true."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from payments_worker.domain.evidence import Status
from payments_worker.domain.model import DeclineClass, Kind
from payments_worker.providers.adyen.objects import REFUSAL_CODES
from tests.providers.builtin import adyen_double, portone_double, stripe_double, toss_double
from tests.providers.builtin.stripe_double import CHARGE, PAYOUT, REFUND
from tests.providers.builtin.support import ROOT, outside_file, reply

PHRASES = {
    "No answer": Status.NO_ANSWER,
    "An inquiry": Status.HINT,
    "Contested": Status.HINT,
    "No longer contested": Status.HINT,
    "Ignored": None,
}


def table(page, heading):
    """The second cell of the section's first table, by each name in the first."""
    text = (ROOT / "docs" / "providers" / f"{page}.md").read_text()
    section = re.split(rf"^#+ {heading}\n", text, flags=re.M)[1]
    rows = re.search(r"^\|---.*\n((?:\|.*\n)+)", section, re.M)[1]
    cells = [row.strip("| ").split(" | ") for row in rows.splitlines()]
    return {name: reading for names, reading in cells for name in re.findall(r"`(.+?)`", names)}


def first_reading(cell):
    phrase = next((each for each in PHRASES if cell.startswith(each)), None)
    return PHRASES[phrase] if phrase else Status(re.match(r"`(\w+)`", cell)[1])


def expect_read_as(name, cell, answer):
    assert answer.status is first_reading(cell), name
    if decline_class := re.match(r"`FAILED`, class `(\w+)`", cell):
        assert answer.decline_class == decline_class[1], name
    assert answer.credential_refused == ("an alert" in cell), name


@pytest.mark.parametrize(
    ("heading", "schema", "field"),
    [
        ("PaymentIntents", "payment_intent", "status"),
        ("Disputes", "dispute", "status"),
        ("Refunds and payouts", "refund", "status"),
        ("Refunds and payouts", "payout", "status"),
        ("Errors", "api_errors", "type"),
        ("Settlement", "balance_transaction", "type"),
    ],
)
def test_stripes_tables_are_whole(heading, schema, field):
    spec = outside_file("openapi/stripe-2023.json")["components"]["schemas"][schema]["properties"][field]
    values = set(spec.get("enum") or re.findall(r"`(\w+)`", spec["description"]))

    assert len(values) > 3
    assert values <= set(table("stripe", heading))


def test_adyens_tables_are_whole():
    checkout, webhooks = (
        outside_file(f"openapi/adyen-{name}.json") for name in ("checkout-v71", "webhooks-v1")
    )
    results = checkout["components"]["schemas"]["PaymentResponse"]["properties"]["resultCode"]["enum"]
    statuses = {status for path in checkout["paths"].values() for status in path["post"]["responses"]}
    events = {name.strip("/") for name in webhooks["webhooks"]}
    for schema in webhooks["components"]["schemas"].values():
        events |= set(schema.get("properties", {}).get("eventCode", {}).get("enum", ()))

    assert set(results) == set(table("adyen", "Results"))
    assert statuses - {"200", "201"} == set(table("adyen", "Errors"))
    assert events == set(table("adyen", "Webhooks"))


def test_stripes_statuses_are_read_as_shown():
    for name, cell in table("stripe", "PaymentIntents").items():
        stripe = stripe_double.StripeDouble()
        stripe.now = int(CHARGE.sent_at.timestamp())
        stripe.hold(CHARGE)["status"] = name
        expect_read_as(name, cell, stripe.inquire(CHARGE))

    for name, cell in table("stripe", "Disputes").items():
        stripe = stripe_double.StripeDouble()
        stripe.approve(CHARGE)
        stripe.dispute(CHARGE, name)
        expect_read_as(name, cell, answer := stripe.inquire(CHARGE))
        assert bool(answer.disputed) == ("contested" in cell), name

    for name, cell in table("stripe", "Refunds and payouts").items():
        stripe = stripe_double.StripeDouble()
        stripe.now = int(CHARGE.sent_at.timestamp())
        stripe.original(REFUND, "refunds", payment_intent=stripe.approve(CHARGE)["id"])["status"] = name
        stripe.original(PAYOUT, "payouts")["status"] = name
        statuses = {stripe.inquire(each).status for each in (REFUND, PAYOUT)}
        assert statuses - {Status.NO_ANSWER} == {first_reading(cell)}, name


def test_stripes_errors_are_read_as_shown():
    for name, cell in table("stripe", "Errors").items():
        stripe = stripe_double.StripeDouble()
        status = {"card_error": 402, "api_error": 500}.get(name, 400)
        stripe.faults.append(
            stripe_double.error(status, **{"type" if name.endswith("_error") else "code": name})
        )
        expect_read_as(name, cell, stripe.send(CHARGE))


def test_stripes_events_are_read_as_shown():
    statuses = {"succeeded": "succeeded", "amount_capturable_updated": "requires_capture", "failed": "failed"}
    for name, cell in table("stripe", "Webhooks").items():
        stripe = stripe_double.StripeDouble()
        subject = stripe.hold(CHARGE) | {"status": statuses.get(name.rpartition(".")[2], "processing")}
        heard = stripe.hear(*stripe_double.signed(stripe_double.event(name, subject)))
        assert (heard[-1][1].status if heard else None) is first_reading(cell), name


def test_stripes_balance_types_are_read_as_shown():
    for name, cell in table("stripe", "Settlement").items():
        stripe = stripe_double.StripeDouble()
        charge = stripe.charges[stripe.approve(CHARGE)["latest_charge"]]
        refund = stripe.give_back(CHARGE, 1000)
        stripe.objects["balance_transactions"].clear()
        is_of_charge = "refund" in name or name == "adjustment"
        stripe.book(name, refund if is_of_charge else charge, "dispute" if name == "adjustment" else None)
        rows = stripe.settlement(datetime.fromtimestamp(stripe.now, UTC).date())
        assert (rows[-1].status if rows else None) is first_reading(cell), name
        assert any(row.undone for row in rows) == ("`, undone" in cell), name


def test_adyens_replies_are_read_as_shown():
    def sent(fault):
        adyen = adyen_double.AdyenDouble()
        adyen.faults.append(fault)
        return adyen.send(CHARGE)

    for name, cell in table("adyen", "Results").items():
        expect_read_as(name, cell, sent(reply(200, {"resultCode": name})))
    for name, cell in table("adyen", "Errors").items():
        assert sent(adyen_double.error(int(name), "000")).status is first_reading(cell), name
    refusals = table("adyen", "Refusals")
    for name, cell in refusals.items():
        answer = sent(reply(200, {"resultCode": "Refused", "refusalReasonCode": name}))
        assert answer.decline_class is DeclineClass(cell.strip("`")), name
    # A webhook has only the refusal's name.
    assert set(refusals) == set(REFUSAL_CODES.values())


def test_adyens_events_are_read_as_shown():
    adyen = adyen_double.AdyenDouble()
    psp = adyen.approve(CHARGE)["psp"]
    for name, cell in table("adyen", "Webhooks").items():
        adyen.about(CHARGE, name)
        answers = [answer for _, answer in adyen.news()]
        assert (answers[0].status if answers else None) is first_reading(cell), name
        assert any(each.undone for each in answers) == ("undone" in cell), name
        assert any(each.disputed for each in answers) == (cell == "Contested"), name
        assert {each.provider_reference for each in answers} <= {psp}, name


KOREAN = {"toss": toss_double.TossDouble, "portone": portone_double.PortOneDouble}


def korean_error(page, name):
    """Toss gives business errors as 400 and 403 alike, and 403 is the one that can be mistaken."""
    if page == "toss":
        is_400 = name in ("PROVIDER_ERROR", "INVALID_API_KEY")
        return toss_double.error(400 if is_400 else 403, name)
    return portone_double.error(
        {"UNAUTHORIZED": 401, "FORBIDDEN": 403, "PG_PROVIDER": 502}.get(name, 409), name
    )


@pytest.mark.parametrize("page", KOREAN)
def test_korean_statuses_are_read_as_shown(page):
    for name, cell in table(page, "Statuses").items():
        provider = KOREAN[page]()
        charge = provider.transaction("order000001")
        if name in ("WAITING_FOR_DEPOSIT", "VIRTUAL_ACCOUNT_ISSUED"):
            provider.issue_account(charge, charge.sent_at + timedelta(days=1))
        else:
            provider.approve(charge)["status"] = name
        expect_read_as(name, cell, answer := provider.inquire(charge))
        assert answer.awaits_send == ("resent" in cell), name


@pytest.mark.parametrize("page", KOREAN)
def test_korean_errors_of_a_charge_are_read_as_shown(page):
    for name, cell in table(page, "Errors of a charge").items():
        provider = KOREAN[page]()
        provider.faults.append(korean_error(page, name))
        expect_read_as(name, cell, provider.send(provider.transaction("order000001")))


@pytest.mark.parametrize("page", KOREAN)
def test_korean_errors_of_a_cancel_are_read_as_shown(page):
    reversals = {"is refused": Status.NOT_REVERSIBLE, "is confirmed": Status.REVERSED}
    for name, cell in table(page, "Errors of a cancel").items():
        provider = KOREAN[page]()
        charge = provider.transaction("order000001")
        provider.approve(charge)
        provider.faults += [korean_error(page, name)] * 2
        expect_read_as(name, cell, provider.send(provider.operation(charge, Kind.REFUND, "refund1", 1000)))
        expected = next(
            (reversals[each] for each in reversals if f"reversal {each}" in cell), Status.NO_ANSWER
        )
        answer = provider.reverse(charge)
        assert (answer.status, answer.credential_refused) == (expected, "an alert" in cell), name
