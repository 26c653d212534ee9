"""The Razorpay and PayPal mappings through the rules, and what the contract suite does not ask of them."""

import tomllib
from base64 import b64encode
from datetime import UTC, datetime
from pathlib import Path
from zlib import crc32

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from payments_worker.domain.evidence import Answer, Status
from payments_worker.domain.model import Kind
from payments_worker.providers.adapter import BadSignature
from payments_worker.providers.contract import drive, example_transaction
from payments_worker.settings import ConfigurationError
from tests.providers import paypal_double, razorpay_double
from tests.providers.mapped import load, load_example, snippets
from tests.support.config import merged

RUPEES = example_transaction("p_8841-1", currency="INR")
EUROS = example_transaction("p_8841:1")


@pytest.fixture
def razorpay():
    return razorpay_double.Razorpay()


@pytest.fixture
def paypal():
    return paypal_double.PayPal()


@pytest.fixture(scope="module")
def adapter():
    return load_example("razorpay", **razorpay_double.SETTINGS)


def test_a_razorpay_payment_that_failed_and_was_tried_again_is_a_success(follow, razorpay):
    razorpay.decline(RUPEES)
    paid = razorpay.pay(RUPEES, "captured")
    world = follow("razorpay", razorpay, **razorpay_double.SETTINGS)

    world.run(minutes=1)

    assert (world.state(RUPEES.id), world.transaction(RUPEES.id).provider_reference) == (
        "SUCCESS",
        paid["id"],
    )


def test_a_failed_razorpay_payment_is_rechecked_and_its_late_approval_found(follow, razorpay):
    payment = razorpay.pay(RUPEES, "failed", error_reason="payment_timed_out")
    world = follow("razorpay", razorpay, **razorpay_double.SETTINGS)
    world.run(days=2)
    assert world.state(RUPEES.id) == "FAILED"

    payment["status"] = "authorized"
    world.run(days=2)

    assert (world.state(RUPEES.id), world.cases()) == ("SUCCESS", [(RUPEES.id, "late_success")])


def test_the_second_of_two_razorpay_payments_is_refunded(follow, razorpay):
    razorpay.approve(RUPEES)
    razorpay.approve_again(RUPEES)
    world = follow("razorpay", razorpay, **razorpay_double.SETTINGS)

    world.run(hours=1)

    assert (world.state(RUPEES.id), razorpay.paid_minor(RUPEES), world.cases()) == ("SUCCESS", 4990, [])


def test_each_kind_needs_only_its_own_lookup_keys(follow, razorpay):
    world = follow("razorpay", razorpay, **razorpay_double.SETTINGS)

    receipt = world.report("r1", provider="razorpay", kind="refund", original_transaction_id=RUPEES.id)

    assert receipt.detail.startswith("lookup.payment: ")


def test_an_order_whose_payments_razorpay_does_not_show_is_no_answer(adapter, razorpay):
    razorpay.order(RUPEES)
    assert drive(adapter.inquire(RUPEES), razorpay.handle).status is Status.NOT_FOUND

    razorpay.shown = lambda order, _: order | {"attempts": 1}
    assert drive(adapter.inquire(RUPEES), razorpay.handle).status is Status.NO_ANSWER


def test_a_razorpay_capture_is_found_only_once_it_has_arrived(adapter, razorpay):
    razorpay.hold(RUPEES)
    capture = razorpay.operation(RUPEES, Kind.CAPTURE, "c1", 4990)

    calls = (adapter.inquire(capture), adapter.send(capture, {}), adapter.inquire(capture))

    assert [drive(each, razorpay.handle).status for each in calls] == ["NOT_FOUND", "SUCCESS", "SUCCESS"]


@pytest.mark.parametrize(("amount_minor", "status"), [(1000, Status.NO_ANSWER), (2000, Status.NOT_FOUND)])
def test_a_refund_without_our_id_may_be_ours_if_the_amount_is(
    adapter, razorpay, paypal, amount_minor, status
):
    other = load_example("paypal", **paypal_double.SETTINGS)
    for each, double in ((adapter, razorpay), (other, paypal)):
        charge = double.transaction("t1")
        double.approve(charge)
        double.give_back(charge, 1000)
        refund = double.operation(charge, Kind.REFUND, "r1", amount_minor)

        assert drive(each.inquire(refund), double.handle).status is status


def test_a_razorpay_refund_that_is_pending_does_not_confirm_a_reversal(adapter, razorpay):
    razorpay.approve(RUPEES)
    razorpay.refund_status = "pending"

    assert drive(adapter.reverse(RUPEES), razorpay.handle).status is Status.PROCESSING


@pytest.mark.parametrize(("state", "disputed"), [("open", True), ("lost", True), ("won", False)])
def test_a_razorpay_dispute_is_told(adapter, razorpay, state, disputed):
    razorpay.announce("payment.dispute", payment=razorpay.pay(RUPEES, "captured"), dispute={"status": state})
    headers, body = razorpay.callbacks[-1]

    callback = adapter.read_callback({name.lower(): value for name, value in headers.items()}, body)

    assert callback.answers == [(RUPEES.id, Answer(Status.HINT, disputed=disputed))]


def test_razorpay_news_that_is_not_about_us_gets_200(follow, razorpay):
    world = follow("razorpay", razorpay, **razorpay_double.SETTINGS)
    razorpay.announce("payment.downtime.started", **{"payment.downtime": {"id": "down_1"}})
    razorpay.announce("payment.captured", payment={"id": "pay_1", "notes": []})

    for headers, body in razorpay.callbacks:
        assert world.api.post("/v1/callbacks/razorpay", content=body, headers=headers).status_code == 200


def test_an_approved_paypal_order_is_captured_by_a_resend(follow, paypal):
    lookup = paypal.transaction(EUROS.id).lookup
    world = follow("paypal", paypal, {"lookup": lookup}, **paypal_double.SETTINGS)

    world.run(minutes=5)

    assert (world.state(EUROS.id), paypal.paid_minor(EUROS)) == ("SUCCESS", 4990)


def test_the_books_follow_a_paypal_hold_through_a_partial_capture_to_its_refund(follow, paypal):
    charge = paypal.transaction(EUROS.id)
    paypal.hold(charge)
    world = follow("paypal", paypal, {"lookup": charge.lookup}, **paypal_double.SETTINGS)
    seen = []
    for act, amount_minor in (
        (None, 0),
        (paypal.capture, 3000),
        (paypal.give_back, 100),
        (paypal.give_back, 2900),
    ):
        if act:
            act(charge, amount_minor)
            world.api.post("/v1/callbacks/paypal", content=paypal.callbacks[-1][1])
        world.run(minutes=1)
        each = world.transaction(charge.id)
        seen.append((each.state, each.captured, each.paid_minor, each.returned_minor))

    assert seen == [
        ("SUCCESS", False, 4990, 0),
        ("SUCCESS", True, 3000, 0),
        ("SUCCESS", True, 3000, 100),
        ("REVERSED", None, 3000, 3000),
    ]
    assert world.cases() == []


def test_a_paypal_refund_with_no_order_id_is_asked_about_once_its_own_is_known(paypal):
    adapter = load_example("paypal", **paypal_double.SETTINGS)
    paypal.approve(charge := paypal.transaction("t1"))
    refund = paypal.operation(charge, Kind.REFUND, "r1", 1000)
    del refund.lookup["order"]
    assert drive(adapter.inquire(refund), paypal.handle).needs_replay

    refund.provider_reference = drive(adapter.send(refund, {}), paypal.handle).provider_reference

    assert drive(adapter.inquire(refund), paypal.handle).amount_minor == 1000


def created(paypal, **changes):
    """The report of an order that was to be created and paid at once."""
    return {"lookup": None, "request": paypal.stored_request(EUROS), **changes}


@pytest.mark.parametrize("arrived", [True, False])
def test_with_no_order_id_paypal_is_replayed_as_a_resend_and_paid_once(follow, paypal, arrived):
    world = follow("paypal", paypal, created(paypal), **paypal_double.SETTINGS)
    if arrived:
        drive(world.core.adapters["paypal"].send(EUROS, paypal.stored_request(EUROS)), paypal.handle)
        paypal.requests.clear()

    world.run(seconds=20)
    assert paypal.requests == []
    world.run(minutes=5)

    transaction = world.transaction(EUROS.id)
    assert (transaction.state, transaction.decided_by, paypal.paid_minor(EUROS)) == (
        "SUCCESS",
        "resend",
        4990,
    )


@pytest.mark.parametrize(
    ("report", "settings"),
    [({}, {"mode": "observe"}), ({}, {"resend_limit": 0}), ({"idempotency_key": None}, {})],
)
def test_a_replay_that_the_rules_forbid_is_not_made(follow, paypal, report, settings):
    world = follow("paypal", paypal, created(paypal, **report), **paypal_double.SETTINGS, **settings)

    world.run(hours=1)

    assert (paypal.requests, world.state(EUROS.id)) == ([], "TIMEOUT")


@pytest.fixture(scope="module")
def rsa_key():
    return rsa.generate_private_key(65537, 2048)


def test_paypals_signature_is_checked_with_the_saved_certificate(rsa_key, tmp_path, monkeypatch):
    name, day = x509.Name.from_rfc4514_string("CN=paypal.example"), datetime(2027, 1, 1, tzinfo=UTC)
    certificate = x509.CertificateBuilder(name, name, rsa_key.public_key(), 1, day, day)
    monkeypatch.chdir(tmp_path)
    Path("paypal-webhooks.pem").write_bytes(
        certificate.sign(rsa_key, hashes.SHA256()).public_bytes(Encoding.PEM)
    )
    shown = tomllib.loads(snippets("paypal.md", "toml")[0])["providers"]["paypal"]
    adapter = load_example("paypal", **merged(shown, paypal_double.SETTINGS, {"callback": {"signed": True}}))
    body = b'{"resource": {"invoice_id": "t1", "status": "COMPLETED"}}'

    def headers(webhook_id):
        message = f"m1|2027-01-02T14:02:31Z|{webhook_id}|{crc32(body)}".encode()
        signature = b64encode(rsa_key.sign(message, padding.PKCS1v15(), hashes.SHA256())).decode()
        sent = {"id": "m1", "time": "2027-01-02T14:02:31Z", "sig": signature}
        return {f"paypal-transmission-{name}": value for name, value in sent.items()}

    [(reference, answer)] = adapter.read_callback(headers("1JE84531D3712345K"), body).answers
    assert (reference, answer.status) == ("t1", Status.HINT)
    for forged in ((headers("ANOTHER-MERCHANT"), body), (headers("1JE84531D3712345K"), body + b" ")):
        with pytest.raises(BadSignature):
            adapter.read_callback(*forged)


def saved(key, folder):
    (folder / "key.pem").write_bytes(
        key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    )
    return {"files": str(folder / "key.pem"), "signature": "{header.x-signature}"}


@pytest.mark.parametrize("kind", ["pss", "ecdsa", "ed25519"])
def test_a_body_signed_with_a_private_key_is_believed(kind, rsa_key, tmp_path):
    key, how = {
        "pss": (rsa_key, (padding.PSS(padding.MGF1(hashes.SHA512()), 64), hashes.SHA512())),
        "ecdsa": (ec.generate_private_key(ec.SECP256R1()), (ec.ECDSA(hashes.SHA512()),)),
        "ed25519": (ed25519.Ed25519PrivateKey.generate(), ()),
    }[kind]
    adapter = load(callback={"public_key": saved(key, tmp_path) | {"algorithm": "sha512", "padding": "pss"}})
    body = b'{"transaction_id": "t1", "status": "FAILED"}'
    headers = {"x-signature": b64encode(key.sign(body, *how)).decode()}

    assert adapter.read_callback(headers, body).answers[0][1].status is Status.FAILED
    for forged in (
        (headers, body + b" "),
        ({"x-signature": "AAAA"}, body),
        ({"x-signature": "é"}, body),
        ({}, body),
    ):
        with pytest.raises(BadSignature):
            adapter.read_callback(*forged)


def test_a_file_that_is_no_sound_public_key_is_refused_by_name(tmp_path):
    scheme = saved(rsa.generate_private_key(65537, 1024), tmp_path)
    for cause in ("RSA key of 2048 bits", "not a PEM public key"):
        with pytest.raises(ConfigurationError, match=f"callback.public_key.files: .*{cause}"):
            load(callback={"public_key": scheme})
        Path(scheme["files"]).write_text("hello")
