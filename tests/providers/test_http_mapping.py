import hmac
import json
import re
import time
from base64 import b64encode
from datetime import UTC, datetime
from urllib.parse import parse_qs

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from payments_worker.domain.evidence import Answer, Status
from payments_worker.domain.model import DeclineClass
from payments_worker.providers import tokens
from payments_worker.providers.adapter import BadSignature, UnreadableCallback
from payments_worker.providers.contract import drive, example_transaction
from payments_worker.transport.webhooks import signed_headers
from tests.providers.mapped import BASE_URL, SECRET, load, reply

TRANSACTION = example_transaction("t1")
PAID = {"transaction_id": "t1", "status": "SUCCESS", "amount_minor": 4990, "currency": "EUR"}
AWKWARD = 'a/b?c=d&e "결제" {api_key}%2F+'


def read(said, **section):
    return drive(load(**section).inquire(TRANSACTION), lambda _: said)


def test_reference_reply_is_read_in_full():
    paid = PAID | {"currency": "eur", "provider_reference": 77, "code": "00", "captured": False}
    refused = PAID | {"status": "FAILED", "code": "51", "advice_code": "25"}

    assert read(reply(paid)) == Answer(Status.SUCCESS, 4990, "EUR", "77", "00", captured=False)
    assert read(reply(refused)) == Answer(
        Status.FAILED, code="51", decline_class=DeclineClass.SOFT, retry_after_seconds=86400
    )


@pytest.mark.parametrize(
    "said",
    [
        reply(PAID | {"transaction_id": "t2"}),
        reply(PAID | {"transaction_id": None}),
        reply(PAID | {"transaction_id": ["t1"]}),
        reply(PAID | {"amount_minor": None}),
        reply(PAID | {"amount_minor": 4990.0}),
        reply(PAID | {"amount_minor": True}),
        reply(PAID | {"amount_minor": 2**70}),
        reply(PAID | {"currency": ""}),
        reply(PAID | {"status": "FAILED", "code": "68"}),
        reply(PAID | {"status": "FAILED"}, 400),
        reply(PAID, 404),
        reply({"status": "NOT_FOUND"}),
        reply({"status": "NOT_FOUND", "transaction_id": "t2"}, 404),
        reply(b"[" * 100_000),
        reply(b'{"amount_minor": 1e9999999999999999999999}'),
    ],
)
def test_doubtful_reply_is_no_answer(said):
    assert read(said).status is Status.NO_ANSWER


def test_reference_send_names_a_charge_only_for_an_operation():
    def sent(**changes):
        return json.loads(next(load().send(example_transaction("t1", **changes), {})).body)

    assert sent(original_transaction_id="c1")["original_transaction_id"] == "c1"
    assert "original_transaction_id" not in sent()


def test_key_in_use_and_refused_reversal_are_answers():
    adapter = load()

    assert drive(adapter.send(TRANSACTION, {}), lambda _: reply(b"", 409)).status is Status.PROCESSING
    refusal = reply({"status": "NOT_REVERSIBLE"}, 422)
    assert drive(adapter.reverse(TRANSACTION), lambda _: refusal).status is Status.NOT_REVERSIBLE


@pytest.mark.parametrize(
    ("amount", "currency", "amount_minor"),
    [
        ("19.99", "USD", 1999),
        ('"0019.90"', "USD", 1990),
        ("90071992547409.91", "USD", 2**53 - 1),
        ("1000", "KRW", 1000),
        ("1.234", "KWD", 1234),
        ("19.999", "USD", None),
        ("1e999999", "USD", None),
        ("-1", "USD", None),
        ('"1,000"', "KRW", None),
        ("1", "ZZZ", None),
    ],
)
def test_major_units_are_read_exactly(amount, currency, amount_minor):
    body = f'{{"transaction_id":"t1","status":"SUCCESS","amount_minor":{amount},"currency":"{currency}"}}'
    inquiry = {"method": "GET", "path": "/{transaction_id}", "reply": {"amount_unit": "major"}}

    answer = read(reply(body.encode()), inquiry=inquiry)

    assert answer.amount_minor == amount_minor
    assert answer.status is (Status.NO_ANSWER if amount_minor is None else Status.SUCCESS)


def test_codes_of_another_scheme_are_not_read_as_iso_8583():
    inquiry = {"method": "GET", "path": "/{transaction_id}", "reply": {"decline_table": "none"}}
    said = reply(PAID | {"status": "FAILED", "code": "43"})

    assert read(said, inquiry=inquiry).decline_class is DeclineClass.SOFT
    assert load(inquiry=inquiry).read_decline("43", None).decline_class is DeclineClass.SOFT
    assert read(said, inquiry=inquiry, decline_codes={"43": "hard"}).decline_class is DeclineClass.HARD


@pytest.mark.parametrize("encoding", ["json", "form"])
def test_values_stay_text_wherever_they_land(encoding):
    value = "{transaction_id}"
    call = {
        "method": "POST",
        "path": f"/o/{value}.json",
        "query": {"id": value, "v": 2},
        "encoding": encoding,
    }
    adapter = load(inquiry=call | {"headers": {"x-id": value}, "body": {"id": f"<{value}>"}})

    request = next(adapter.inquire(example_transaction(AWKWARD)))

    escaped = "a%2Fb%3Fc%3Dd%26e%20%22%EA%B2%B0%EC%A0%9C%22%20%7Bapi_key%7D%252F%2B"
    assert request.url == f"{BASE_URL}/o/{escaped}.json?id={escaped}&v=2"
    assert request.headers["X-Id"] == AWKWARD
    assert encoding in request.headers["Content-Type"]
    sent = json.loads(request.body)["id"] if encoding == "json" else parse_qs(request.body.decode())["id"][0]
    assert sent == f"<{AWKWARD}>"


def test_placeholders_keep_their_type_and_take_formats():
    body = {
        "all": [
            "{amount_minor}",
            "{amount_major}",
            "{amount_major:text}",
            "{currency:lower}",
            "{kind}",
            True,
        ],
        "keys": ["{lookup.n:number}", "{lookup.n:06}", "{sent_at:%Y%m%d}", "{sent_at}", "{sent_at:unix}"],
        "card": {"id": "{transaction_id}", "again": "{request.card.token}", "brace": "{{}}"},
    }
    send = {"method": "POST", "path": "/", "body": body, "body_from_request": True}
    sent_at = datetime(2027, 1, 1, 15, tzinfo=UTC)
    transaction = example_transaction("t1", lookup={"n": "042"}, sent_at=sent_at)

    request = next(
        load(send=send, timezone="Asia/Seoul").send(transaction, {"card": {"token": "k", "id": 0}})
    )

    assert json.loads(request.body, parse_float=lambda text: f"number {text}") == {
        "all": [4990, "number 49.90", "49.90", "eur", "charge", True],
        "keys": [42, "000042", "20270102", "2027-01-02T00:00:00+09:00", 1798815600],
        "card": {"token": "k", "id": "t1", "again": "k", "brace": "{}"},
    }


@pytest.mark.parametrize(
    ("lookup", "cause"),
    [
        (None, "the report has no lookup.a"),
        ({"a": ".."}, "cannot be put in a path"),
        ({"a": "1\r\nX: y"}, "control character"),
        ({"a": "NaN"}, "lookup.a is not a number"),
    ],
)
def test_call_that_cannot_be_built_is_not_sent(lookup, cause):
    call = {"method": "POST", "path": "/{lookup.a}", "headers": {"A": "{lookup.a}"}}
    adapter = load(inquiry=call | {"body": {"a": "{lookup.a:number}"}})

    assert cause in drive(adapter.inquire(example_transaction("t1", lookup=lookup)), pytest.fail).reason


@pytest.mark.parametrize(
    ("section", "headers"),
    [
        ({}, {}),
        ({"api_key": ["new", "old"]}, {"Authorization": "Bearer new"}),
        ({"api_key": "k", "headers": {"X-Api-Key": "{api_key}"}}, {"X-Api-Key": "k"}),
        ({"basic_auth": {"username": "user", "password": "word"}}, {"Authorization": "Basic dXNlcjp3b3Jk"}),
        ({"basic_auth": {"username": "key"}}, {"Authorization": "Basic a2V5Og=="}),
    ],
)
def test_credentials_go_only_where_they_are_asked_for(section, headers):
    assert next(load(**section).inquire(TRANSACTION)).headers == headers


class TokenServer:
    def __init__(self, secret="s:1", **oauth):
        self.grants, self.valid, self.calls = [], set(), 0
        oauth |= {"token_url": f"{BASE_URL}/token", "client_id": "id", "client_secret": secret}
        self.adapter = load(oauth=oauth)

    def inquire(self):
        return drive(self.adapter.inquire(TRANSACTION), self.handle)

    def handle(self, request):
        if not request.url.endswith("/token"):
            self.calls += 1
            return reply(PAID) if request.headers["Authorization"] in self.valid else reply({}, 401)
        in_header = request.headers.get("Authorization") == "Basic " + b64encode(b"id:s%3A1").decode()
        if not (in_header or b"client_id=id&client_secret=s%3A1" in request.body):
            return reply({"error": "invalid_client"}, 400)
        self.grants.append(parse_qs(request.body.decode()))
        self.valid.add(f"Bearer token{len(self.grants)}")
        return reply({"access_token": f"token{len(self.grants)}", "expires_in": 1000})


@pytest.mark.parametrize("place", ["header", "body"])
def test_token_is_kept_until_it_nearly_expires(monkeypatch, place):
    server, grants_so_far = TokenServer(scope="read", credentials_in=place), []
    for now in (0, 700, 900, 1500):
        monkeypatch.setattr(tokens, "monotonic", lambda now=now: now)
        assert server.inquire().status is Status.SUCCESS
        grants_so_far.append(len(server.grants))

    assert grants_so_far == [1, 1, 2, 2]
    assert (server.grants[0]["grant_type"], server.grants[0]["scope"]) == (["client_credentials"], ["read"])


def test_revoked_token_repeats_an_inquiry_but_never_a_send():
    server = TokenServer()
    server.inquire()
    server.valid.clear()
    assert server.inquire().status is Status.SUCCESS

    server.valid.clear()
    server.calls = 0
    assert drive(server.adapter.send(TRANSACTION, {}), server.handle).status is Status.NO_ANSWER
    assert server.calls == 1


def test_refused_client_is_a_refused_credential():
    assert TokenServer("wrong").inquire().credential_refused


def called_back(body, adapter=None):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = signed_headers([SECRET], "id", datetime.now(UTC), body)
    return (adapter or load(callback_secret=["whsec_bmV3", SECRET])).read_callback(headers, body)


@pytest.mark.parametrize("section", [{}, {"callback_secret": "whsec_b3RoZXI="}])
def test_callback_needs_a_configured_secret_that_signed_it(section):
    with pytest.raises(BadSignature):
        called_back(PAID, load(**section))


@pytest.mark.parametrize(
    "changes", [{"amount_minor": None}, {"amount_minor": -1}, {"status": "NOT_FOUND"}, {"status": "NEW"}]
)
def test_callback_that_proves_no_outcome_is_a_hint(changes):
    [(reference, answer)] = called_back(PAID | changes).answers

    assert (reference, answer.status) == ("t1", Status.HINT)


@pytest.mark.parametrize("items", [None, "events"])
@pytest.mark.parametrize("body", [[], {}, {"events": [{"type": "ping"}]}, PAID | {"transaction_id": "a\x00"}])
def test_signed_callback_that_is_not_about_us_is_acknowledged(body, items):
    callback = called_back(
        body, load(callback_secret=SECRET, callback={"items": items, "acknowledgement": "OK"})
    )

    assert (callback.answers, callback.acknowledgement) == ([], b"OK")


def test_callback_in_another_encoding_is_unreadable():
    with pytest.raises(UnreadableCallback, match="not well-formed json"):
        called_back(b"<html>")


def test_unsigned_callback_is_a_hint_and_gets_its_acknowledgement():
    mapping = {"signed": False, "items": "events[?kind=='payment']", "acknowledgement": '{"status":200}'}
    adapter = load(callback=mapping | {"acknowledgement_type": "application/json"})
    body = json.dumps({"events": [PAID | {"kind": "payment"}, {"kind": "payout"}]}).encode()

    callback = adapter.read_callback({}, body)

    assert [(reference, answer.status) for reference, answer in callback.answers] == [("t1", Status.HINT)]
    assert (callback.acknowledgement, callback.acknowledgement_type) == (
        b'{"status":200}',
        "application/json",
    )


def test_hmac_matches_rfc_4231():
    """Its second case, with the data in a field: the other fields are then unsigned."""
    scheme = {"signature": "{field.mac}", "message": "{field.data}", "secret_encoding": "hex"}
    adapter = load(callback_secret="4a656665", callback={"hmac": scheme, "reply": {"encoding": "form"}})
    body = b"transaction_id=t1&status=FAILED&data=what+do+ya+want+for+nothing%3F&mac="
    mac = b"5BDCC146BF60754E6A042426089575C75A003F089D2739839DEC58B964EC3843"

    assert adapter.read_callback({}, body + mac).answers[0][1].status is Status.HINT
    with pytest.raises(BadSignature):
        adapter.read_callback({}, body + mac[::-1])


def test_hmac_with_a_timestamp_refuses_replays():
    scheme = {
        "signature": "{header.X-Mac}",
        "message": "{header.x-time}:{body}",
        "timestamp": "{header.x-time}",
    }
    scheme |= {"timestamp_unit": "ms", "algorithm": "sha512", "encoding": "base64", "prefix": "v1="}
    adapter, body = load(callback_secret=["new", "old"], callback={"hmac": scheme}), json.dumps(PAID).encode()

    def headers(age_seconds):
        stamp = int((time.time() - age_seconds) * 1000)
        mac = b64encode(hmac.digest(b"old", b"%d:%s" % (stamp, body), "sha512")).decode()
        return {"x-time": str(stamp), "x-mac": f"v1={mac}"}

    assert adapter.read_callback(headers(0), body).answers == [("t1", Answer(Status.SUCCESS, 4990, "EUR"))]
    for refused in (headers(600), {}, headers(0) | {"x-time": "9" * 400}, headers(0) | {"x-mac": "é"}):
        with pytest.raises(BadSignature):
            adapter.read_callback(refused, body)


LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just("FAILED")
FIELDS = st.sampled_from([*PAID, "code", "advice_code", "captured", "provider_reference"])
SIGNING = load(callback_secret=SECRET)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.dictionaries(FIELDS, LEAVES | st.lists(LEAVES, max_size=2), max_size=3))
def test_any_signed_callback_is_read_safely_or_left_out(changes):
    try:
        [(reference, answer)] = called_back(PAID | changes, SIGNING).answers
    except UnreadableCallback:
        assert re.search("NaN|Infinity", json.dumps(changes))
        return
    except ValueError:
        assert "transaction_id" in changes
        return
    texts = (reference, answer.code, answer.currency, answer.provider_reference)
    assert b"\x00" not in "".join(filter(None, texts)).encode()
    assert answer.status is not Status.SUCCESS or type(answer.amount_minor) is int
