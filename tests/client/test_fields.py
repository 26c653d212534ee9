"""The client cannot import the API's forms, so these tests hold its own checks equal to them."""

import pytest

from payments_worker import InvalidRequest
from payments_worker.client import fields
from payments_worker.domain.events import EventType
from payments_worker.domain.model import DeclineClass, Kind, PaymentState, State, TimeoutType
from payments_worker.domain.money import EXPONENTS
from payments_worker.services.forms import (
    AnsweredForm,
    AnswerForm,
    AttemptForm,
    BadInput,
    EvidenceForm,
    ReportForm,
    read_form,
)
from payments_worker.testing import events

MONEY = {"amount_minor": 4990, "currency": "EUR"}
NAMES = {"transaction_id": "t", "provider": "van_a"}
FORMS = [
    (ReportForm, fields.REPORT, NAMES | MONEY | {"timeout_type": "read", "sent_at": "2027-01-02T14:02:31Z"}),
    (AttemptForm, fields.ATTEMPT, MONEY | {"method_fingerprint": "card"}),
    (EvidenceForm, fields.EVIDENCE, NAMES | {"status": "SUCCESS"}),
]


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 1


VALUES = [
    *(True, False, -1, 0, 1, 1.0, 49.9, 2**31 - 1, 2**31, 2**53 - 1, 2**53, [], ["a"]),
    *("", " ", ".", "..", "1", "a\n", "a\x00", "\x85", "\ud800", "결제/1", "a\u00a0b"),
    *("x" * length for length in (200, 201, 300, 301)),
    *("EUR", "eur", "EURO", "XXX", "ABC", "pg_van", "van_bank", "Charge", "NOT_FOUND", "RETURNED", "HINT"),
    *(str(each) for kind in (Kind, TimeoutType, DeclineClass, State) for each in kind),
    *("2027-01-02T14:02:31+09:00", "2027-01-02T14:02:31", "2027-01-02", "1999-01-01T00:00:00Z"),
    *({}, {"a": "b"}, {"a": 1}, {"a": None}, {"": "b"}, {"a": {}}, {"a": "\x00"}, {"a": "\\u0000"}),
    *({"a": "\ud800"}, {"a": 10**1000 - 1}, {"a": [-(10**1000)]}, nested(32), nested(33)),
    *({"a": "é" * half} for half in (32764, 32765)),
    *({str(n): value for n in range(count)} for count in (20, 21) for value in ("b", {})),
]


def accepts(check, *arguments):
    try:
        check(*arguments)
    except (BadInput, InvalidRequest):
        return False
    return True


@pytest.mark.parametrize(("form", "checks", "good"), FORMS)
def test_the_client_refuses_exactly_what_the_api_refuses(form, checks, good):
    assert checks.keys() == form.model_fields.keys()
    differences = [
        (name, ascii(value)[:40])
        for name in checks
        for value in VALUES
        if accepts(read_form, form, good | {name: value})
        != accepts(fields.check, good | {name: value}, checks)
    ]
    assert differences == []


def test_an_answered_attempt_has_the_apis_fields():
    assert {*fields.ANSWERED, "answer", "opens_payment"} == AnsweredForm.model_fields.keys()
    assert fields.ANSWER.keys() == AnswerForm.model_fields.keys()


def test_the_client_knows_every_currency_and_event():
    assert fields.currencies() == EXPONENTS.keys()
    assert events.TRANSACTION_EVENTS.keys() == set(EventType)
    assert events.NEXT_ACTIONS.keys() == set(PaymentState)
