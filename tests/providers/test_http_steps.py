"""Lists, second steps, kinds and replays, on the provider that docs/providers/steps.md maps."""

import json
import re
import tomllib

import pytest

from payments_worker.domain.evidence import Answer, Status
from payments_worker.domain.model import Kind
from payments_worker.providers.contract import drive, example_transaction
from payments_worker.settings import ConfigurationError
from tests.providers.mapped import SECRET, load, reply, snippets
from tests.support.config import merged

SHOP = tomllib.loads("".join(snippets("steps.md", "toml")))["providers"]["shop"]
CHARGE = example_transaction("t1")
REFUND = example_transaction("r1", kind=Kind.REFUND, amount_minor=1000, lookup={"payment": "A"})
BY_ID = {"method": "GET", "path": "/{transaction_id}"}


def shop(**changes):
    return load(**merged(SHOP, changes))


def row(name, state, reference="t1"):
    return {"id": name, "state": state, "merchant_ref": reference, "cents": 4990, "currency": "EUR"}


def converse(operation, *bodies):
    """The answer, and the requests that were made for it."""
    requests, replies = [], iter(bodies)

    def handle(request):
        requests.append(f"{request.method} {request.url.removeprefix(SHOP['base_url'])}")
        return reply(next(replies))

    return drive(operation, handle), requests


@pytest.mark.parametrize(
    ("said", "status"),
    [
        ({"data": [row("B", "refused", "t12"), row("A", "taken")]}, Status.SUCCESS),
        ({"data": [row("A", "taken")], "has_more": True}, Status.SUCCESS),
        ({"data": [row("B", "taken", "t12")]}, Status.NOT_FOUND),
        ({"data": []}, Status.NOT_FOUND),
        ({"data": [row("B", "taken", "t12")], "has_more": True}, Status.NO_ANSWER),
        ({"data": [row("B", "taken", None)]}, Status.NO_ANSWER),
        ({"data": [row("A", "refused"), row("B", "something new")]}, Status.NO_ANSWER),
        ({"data": [row(None, "taken"), row(None, "taken")]}, Status.NO_ANSWER),
        ({"data": [row(str(number), "refused") for number in range(101)]}, Status.NO_ANSWER),
        ({"data": None}, Status.NO_ANSWER),
        ({"data": "none"}, Status.NO_ANSWER),
    ],
)
def test_our_rows_are_picked_from_a_list(said, status):
    assert converse(shop().inquire(CHARGE), said)[0].status is status


def test_every_row_of_ours_is_told_and_a_success_leads():
    rows = [row("A", "refused"), row("B", "undone"), row("C", "taken"), row("D", "held")]

    answer, _ = converse(shop().inquire(CHARGE), {"data": rows})

    assert [each.provider_reference for each in (answer, *answer.others)] == ["C", "D", "B", "A"]


@pytest.mark.parametrize("name", ["t1", "x' || `true` || 'x", 'x"].id', "{api_key}", "결제"])
@pytest.mark.parametrize(
    "path", ["data[?merchant_ref == '{transaction_id}'] | [0]", 'by_id."{transaction_id}"']
)
def test_a_placeholder_in_a_path_is_our_value_and_only_data(name, path):
    paths = {key: f"{path}.{field}" for key, field in (("amount", "cents"), ("currency", "currency"))}
    statuses = {"taken": "SUCCESS", "refused": "FAILED", "none": "NOT_FOUND"}
    mapping = paths | {"status": f"({path}.state) || 'none'", "statuses": statuses, "amount_unit": "minor"}
    rows = [row("B", "refused", "other"), row("A", "taken", name)]
    said = {"data": rows, "by_id": {each["merchant_ref"]: each for each in rows}}

    answer, _ = converse(load(inquiry=BY_ID, reply=mapping).inquire(example_transaction(name)), said)

    assert answer == Answer(Status.SUCCESS, 4990, "EUR")


@pytest.mark.parametrize(
    ("rows", "second", "then", "status"),
    [
        ([row("A", "held")], row("A", "undone"), ["POST /payments/A/void"], Status.REVERSED),
        (
            [row("B", "refused"), row("A/", "taken")],
            {"state": "done"},
            ["POST /payments/A%2F/refunds"],
            Status.REVERSED,
        ),
        ([row("A", "undone")], None, [], Status.REVERSED),
        ([row("A", "taken", "t12")], None, [], Status.NO_ANSWER),
        ([row("A", "taken"), row("B", "taken")], None, [], Status.NO_ANSWER),
        ([row("A", "taken"), row("B", "something new")], None, [], Status.NO_ANSWER),
        ([row(None, "taken")], None, [], Status.NO_ANSWER),
    ],
)
def test_a_reversal_voids_or_refunds_by_state_and_only_when_sure(rows, second, then, status):
    answer, requests = converse(shop().reverse(CHARGE), {"data": rows}, second)

    assert (answer.status, requests) == (status, ["GET /payments?search=t1", *then])


@pytest.mark.parametrize(("meant", "then"), [("B", ["POST /payments/B/refunds"]), ("C", [])])
def test_a_reversal_of_separate_payments_undoes_only_the_one_meant(meant, then):
    operation = shop(separate_references=True).reverse(example_transaction("t1", provider_reference=meant))

    _, requests = converse(operation, {"data": [row("A", "taken"), row("B", "taken")]}, {"state": "done"})

    assert requests[1:] == then


def test_a_reversal_takes_no_step_from_a_single_payment_that_is_not_the_one_meant():
    operation = shop(separate_references=True).reverse(example_transaction("t1", provider_reference="B"))

    answer, requests = converse(operation, {"data": row("A", "taken")})

    assert (answer.status, len(requests)) == (Status.NO_ANSWER, 1)


def test_an_inquiry_finds_and_then_reads():
    read = {"method": "GET", "path": "/p/{found.name}", "reply": {"statuses": {"taken": "SUCCESS"}}}
    adapter = shop(
        inquiry={"reply": {"found": "{name: id}", "statuses": {"open": "read"}}, "then": {"read": read}}
    )

    answer, requests = converse(adapter.inquire(CHARGE), {"data": [row("A", "open")]}, row("P", "taken"))

    assert (answer, requests[1]) == (Answer(Status.SUCCESS, 4990, "EUR", "P"), "GET /p/A")
    assert adapter.requests_per_operation == 2


def test_a_kind_has_its_own_calls_and_keys():
    adapter = shop()

    answer, requests = converse(adapter.send(REFUND, {}), row("R", "done") | {"cents": 1000})

    assert (answer.amount_minor, requests) == (1000, ["POST /payments/A/refunds"])
    assert [adapter.lookup_keys_for(kind) for kind in (Kind.CHARGE, Kind.REFUND)] == [(), ("payment",)]
    assert drive(adapter.send(CHARGE, {}), pytest.fail).reason == "not sent: no send is mapped for a charge"
    assert adapter.new_attempts_lack == "it has no send for a charge"


@pytest.mark.parametrize("kind", [Kind.CAPTURE, Kind.VOID, Kind.REFUND])
def test_calls_written_for_charges_do_not_serve_operations(kind):
    send = {"method": "POST", "path": "/charges", "body": {"id": "{transaction_id}"}}
    adapter = load(inquiry={"method": "GET", "path": "/{payment_id}"}, send=send)
    operation = example_transaction("t1", kind=kind)

    for call in (adapter.inquire(operation), adapter.send(operation, {})):
        assert drive(call, pytest.fail).status is Status.NO_ANSWER


def test_with_no_key_to_ask_by_an_inquiry_sends_nothing():
    answer = drive(shop().inquire(REFUND), pytest.fail)
    known = example_transaction("r1", kind=Kind.REFUND, provider_reference="R")

    assert (answer.status, answer.needs_replay) == (Status.NO_ANSWER, True)
    assert not drive(shop(refund={"inquiry": {"replay": False}}).inquire(REFUND), pytest.fail).needs_replay
    assert converse(shop().inquire(known), row("R", "done"))[1] == ["GET /refunds/R"]


@pytest.mark.parametrize(
    ("decimals", "currency", "ours", "minor", "major"),
    [
        ({"ISK": 2}, "ISK", 500, 50000, "500.00"),
        ({"huf": 0}, "HUF", 49900, 499, "499"),
        ({"*": 2, "KRW": 0}, "JPY", 500, 50000, "500.00"),
        ({"*": 2, "KRW": 0}, "KRW", 500, 500, "500"),
        ({"HUF": 0}, "EUR", 4990, 4990, "49.90"),
    ],
)
def test_amounts_take_the_providers_decimals_both_ways(decimals, currency, ours, minor, major):
    send = {
        "method": "POST",
        "path": "/{transaction_id}",
        "body": {"a": ["{amount_minor}", "{amount_major:text}"]},
    }
    transaction = example_transaction("t1", amount_minor=ours, currency=currency)
    said = {"transaction_id": "t1", "status": "SUCCESS", "amount_minor": minor, "currency": currency}
    adapter = load(send=send, decimals=decimals)

    assert json.loads(next(adapter.send(transaction, {})).body)["a"] == [minor, major]
    assert converse(adapter.send(transaction, {}), said)[0].amount_minor == ours


def test_an_amount_that_would_lose_a_fraction_is_not_sent():
    transaction = example_transaction("t1", amount_minor=4990, currency="HUF")

    assert "fraction" in drive(load(decimals={"HUF": 0}).send(transaction, {}), pytest.fail).reason


@pytest.mark.parametrize(
    ("said", "answer"),
    [
        ({"transaction_id": "t1"}, (Status.SUCCESS, None)),
        ({"transaction_id": "t1", "amount_minor": 1, "currency": "EUR"}, (Status.SUCCESS, 1)),
        ({"transaction_id": "t1", "amount_minor": "lots", "currency": "EUR"}, (Status.NO_ANSWER, None)),
        ({"transaction_id": "t2"}, (Status.NO_ANSWER, None)),
        ({}, (Status.NO_ANSWER, None)),
    ],
)
def test_an_optional_amount_needs_our_reference_and_counts_when_given(said, answer):
    adapter = load(inquiry=BY_ID | {"reply": {"amount_optional": True}})

    read, _ = converse(adapter.inquire(CHARGE), said | {"status": "SUCCESS"})

    assert (read.status, read.amount_minor) == answer


@pytest.mark.parametrize(("optional", "state"), [(True, "SUCCESS"), (False, "TIMEOUT")])
def test_a_callback_without_an_amount_closes_only_where_that_is_optional(make_world, optional, state):
    van_a = {"has_inquiry": False, "callback": {"reply": {"amount_optional": optional}}}
    world = make_world(providers={"van_a": van_a})
    world.report("t1")

    world.callback("t1", "SUCCESS", amount_minor=None, currency=None)

    assert world.state("t1") == state


@pytest.mark.parametrize(("code", "may"), [("timeout", True), ("51", False)])
def test_a_failure_may_still_succeed(code, may):
    adapter = load(inquiry=BY_ID | {"reply": {"may_still_succeed": "code == 'timeout'"}})

    answer, _ = converse(adapter.inquire(CHARGE), {"transaction_id": "t1", "status": "FAILED", "code": code})

    assert (answer.status, answer.may_still_succeed) == (Status.FAILED, may)


def test_one_refund_is_a_movement_that_can_be_undone():
    adapter = load(inquiry=BY_ID | {"reply": {"movement_id": "refund", "undone": "bounced"}})
    said = {
        "transaction_id": "t1",
        "status": "REVERSED",
        "amount_minor": -100,
        "refund": "R",
        "bounced": True,
    }

    assert converse(adapter.inquire(CHARGE), said)[0] == Answer(
        Status.REVERSED, 100, movement_id="R", undone=True
    )


def listing(**changes):
    return {"inquiry": {"reply": changes}}


REPLAY = {"method": "POST", "path": "/pay", "headers": {"Key": "{idempotency_key}"}}
REPLAY["reply"] = {"statuses": {"taken": "SUCCESS"}}


@pytest.mark.parametrize(
    ("key", "changes"),
    [
        ("inquiry.reply.absent", listing(absent="FAILED")),
        ("inquiry.reply.absent", listing(select="")),
        ("inquiry.reply.select", listing(reference="")),
        ("inquiry.reply.select", listing(select="data[?id == '{transacton_id}']")),
        ("inquiry.reply.amount_optional", listing(reference="", amount_optional=True)),
        ("inquiry.reply.undone", listing(undone="bounced")),
        ("inquiry.reply.statuses.held", listing(statuses={"held": "read"})),
        ("inquiry", {"inquiry": {"query": {"search": "{found.id}"}}}),
        ("reversal.then.void", {"reversal": {"reply": {"statuses": {"held": "refund"}}}}),
        ("reversal.then.void", {"reversal": {"then": {"void": {"path": "/void"}}}}),
        ("reversal.replay", {"reversal": {"replay": True}}),
        ("reversal", {"separate_references": True, "reversal": {"reply": {"provider_reference": ""}}}),
        ("refund.inquiry.replay", {"idempotency_window": None}),
        ("refund.reversal", {"refund": {"reversal": BY_ID}}),
        ("void", {"void": {}}),
        ("void.inquiry", {"void": {"inquiry": REPLAY, "send": REPLAY}}),
        ("void.inquiry.otherwise.path", {"void": {"inquiry": REPLAY | {"otherwise": BY_ID | {"path": "x"}}}}),
        ("void.reply.status", {"void": {"inquiry": BY_ID, "reply": {"statuses": {"no": "FAILED"}}}}),
        ("decimals", {"decimals": {"EURO": 2}}),
        ("callback.reply.select", {"callback_secret": SECRET, "callback": {"reply": {"select": "data"}}}),
        (
            "callback.reply.reference",
            {"callback": {"signed": False, "reply": {"reference": "'{transaction_id}'"}}},
        ),
    ],
)
def test_what_cannot_work_is_refused_by_name(key, changes):
    with pytest.raises(ConfigurationError, match=f"^providers.van.{re.escape(key)}: "):
        shop(**changes)
