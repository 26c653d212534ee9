import re
from datetime import timedelta

import pytest

from payments_worker.providers.registry import load_providers
from payments_worker.settings import ConfigurationError, Settings
from tests.providers.mapped import BASE_URL, SECRET, load, snippets

INQUIRY = {"method": "GET", "path": "/orders/{transaction_id}"}
REPLY = {"status": "s", "statuses": {"no": "FAILED"}, "reference": "r"}
HMAC = {"signature": "{header.x-signature}"}


def inquiry(**changes):
    return {"inquiry": INQUIRY | changes}


def replying(**changes):
    return {"inquiry": INQUIRY, "reply": REPLY | changes}


def signed(**changes):
    return {"callback_secret": "s", "callback": {"hmac": HMAC | changes}}


def test_providers_schedule_lies_over_the_global_one():
    section = {"base_url": BASE_URL, "schedule": {"focus_after": "2m"}}
    settings = Settings(schedule={"focus_after": "1m", "inquiry_delays": ["1s"]}, providers={"van": section})

    schedule = load_providers(settings)["van"].settings.schedule

    assert (schedule.focus_after, schedule.inquiry_delays) == (timedelta(minutes=2), (timedelta(seconds=1),))
    assert schedule.recheck_delays[0] == timedelta(hours=1)


def test_adapter_of_ones_own_is_loaded_with_its_own_keys(tmp_path, monkeypatch):
    (tmp_path / "bank_adapter.py").write_text(snippets("custom.md", "python")[0])
    monkeypatch.syspath_prepend(tmp_path)

    assert load(adapter="bank_adapter:BankAdapter", api_key="k").settings.api_key.get_secret_value() == "k"
    with pytest.raises(ConfigurationError, match=r"providers\.van\.api_key: Field required"):
        load(adapter="bank_adapter:BankAdapter")


def test_provider_has_only_the_calls_mapped():
    def calls(adapter):
        return adapter.has_inquiry, adapter.has_send, adapter.has_reversal

    assert calls(load()) == (True, True, True)
    assert calls(load(has_inquiry=False)) == (False, True, True)
    assert calls(load(**inquiry())) == (True, False, False)


@pytest.mark.parametrize(
    ("key", "section"),
    [
        ("adapter", {"adapter": "strype"}),
        ("adapter", {"adapter": "no_such_package:Adapter"}),
        ("adapter", {"adapter": "json:JSONDecoder"}),
        ("read_timeot", {"read_timeot": "1s"}),
        ("schedule", {"schedule": "often"}),
        ("schedule.focus_after", {"schedule": {"focus_after": 5}}),
        ("compensate_with", {"compensate_with": ["van"]}),
        ("compensate_with", {"compensate_with": ["nobody"]}),
        ("late_success", {"late_success": "reverse", "has_reversal": False}),
        ("give_up_within", {"give_up_within": "1h", **inquiry()}),
        ("idempotency_window", {"idempotency_window": "1h", **inquiry()}),
        ("base_url", {"base_url": BASE_URL + "?key=1"}),
        ("legal_key", {"legal_key": "("}),
        ("api_key", {"api_key": "k", "basic_auth": {"username": "u"}}),
        ("api_key", {"api_key": "k\n"}),
        ("headers.X Y", {"headers": {"X Y": "1"}}),
        ("inquiry", inquiry(path="/orders")),
        ("inquiry", {**inquiry(path="/{lookup.shop}"), "account_lookup_keys": ["shop"]}),
        ("inquiry.path", inquiry(path="/{order_id:optional}")),
        ("inquiry", inquiry(query={"card": "{request.card}"})),
        ("inquiry.path", inquiry(path="/orders?id={transaction_id}")),
        ("inquiry.path", inquiry(path="{transaction_id}")),
        ("inquiry.path", inquiry(path="/{transaction}")),
        ("inquiry.path", inquiry(path="/{transaction_id")),
        ("inquiry.path", inquiry(path="/{transaction_id.__class__}")),
        ("inquiry.path", inquiry(path="/{transaction_id:>9}")),
        ("inquiry.body", inquiry(body={"a": 1})),
        ("inquiry.query.day", inquiry(query={"day": "{sent_at:%Y%m%d}"})),
        ("inquiry.headers.Key", inquiry(headers={"Key": "{secrets.key}"})),
        ("inquiry.reply.statuses", inquiry(reply={"status": "state"})),
        ("reply", {"reply": REPLY}),
        ("reply.status", replying(status="a..b")),
        ("reply.status", replying(status="lower(a)")),
        ("reply.status", replying(status="to_string(a, b)")),
        ("reply.statuses.ok", replying(statuses={"ok": "PAID"})),
        ("reply.statuses", replying(statuses={"*": "FAILED"})),
        ("reply.amount", replying(statuses={"ok": "SUCCESS"})),
        ("reply.amount_unit", replying(amount="total")),
        ("reply.errors", replying(errors={"404": {"*": "NOT_FOUND"}})),
        ("reply.errors", replying(errors={"500": {"x": "PROCESSING"}})),
        ("reply.errors", replying(errors={"400": {"x": "FAILED"}})),
        ("reply.statuses", {**replying(), "reversal": INQUIRY}),
        ("callback_secret", {"callback_secret": "whsec_"}),
        ("callback_secret", {"callback": {"hmac": HMAC}}),
        ("callback_secret", signed(secret_encoding="hex")),
        ("callback.signed", {"callback_secret": SECRET, "callback": {"signed": False}}),
        ("callback", {"has_inquiry": False, "callback": {"signed": False}}),
        ("callback.reply.reference", {**replying(reference=None), "callback_secret": SECRET}),
        ("callback.hmac.message", signed(message="{header.date}")),
        ("callback.hmac.signature", signed(signature="x-signature")),
        ("callback.hmac.timestamp", signed(timestamp="{header.x-time}")),
    ],
)
def test_setting_that_cannot_work_is_refused_by_name(key, section):
    with pytest.raises(ConfigurationError, match=f"^providers.van.{re.escape(key)}: "):
        load(**section)


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ({"has_send": False}, "no way to send"),
        ({**inquiry(path="/{lookup.number}"), "send": INQUIRY | {"method": "POST"}}, "needs lookup.number"),
        ({**inquiry(path="/{order_id}"), "send": INQUIRY | {"method": "POST"}}, "its inquiry has neither"),
    ],
)
def test_compensation_needs_a_provider_that_can_send_and_be_asked(other, cause):
    sections = {"a": {"base_url": BASE_URL, "compensate_with": "b"}, "b": {"base_url": BASE_URL, **other}}

    with pytest.raises(ConfigurationError, match=f"providers.a.compensate_with: b .*{cause}"):
        load_providers(Settings(providers=sections))


@pytest.mark.parametrize(
    ("section", "lack"),
    [
        ({}, None),
        (inquiry(path="/{idempotency_key}"), None),
        ({**inquiry(path="/{lookup.shop}/{transaction_id}"), "account_lookup_keys": "shop"}, None),
        ({**inquiry(path="/{lookup.payer}/{transaction_id}"), "shared_lookup_keys": ["payer"]}, None),
        (inquiry(path="/{lookup.day}/{transaction_id}"), "its inquiry needs lookup.day"),
        (inquiry(path="/{lookup.number}"), "its inquiry needs lookup.number"),
        (inquiry(path="/{payment_id}"), "its inquiry has neither"),
        (
            {**inquiry(path="/{order_id}"), "headers": {"Trace": "{transaction_id}"}},
            "its inquiry has neither",
        ),
        ({**inquiry(), "send": {"method": "POST", "path": "/{order_id}"}}, "its send has neither"),
        ({"reversal": {"method": "POST", "path": "/{order_id}"}}, "its reversal has neither"),
        ({"reversal": {"method": "POST", "path": "/{provider_reference}"}}, None),
    ],
)
def test_mapping_says_what_new_attempts_lack(section, lack):
    found = load(**section).new_attempts_lack

    assert found.startswith(lack) if lack else found is None
