from datetime import UTC, datetime, timedelta

import pytest

from payments_worker.transport.webhooks import is_signed, signed_headers

OLD, NEW, OTHER = "whsec_b2xk", "whsec_bmV3", "whsec_b3RoZXI="


def test_signature_matches_the_published_vector():
    """From the Standard Webhooks libraries' tests."""
    headers = signed_headers(
        ["whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"],
        "msg_p5jXN8AQM9LWM0D4loKWxJek",
        datetime.fromtimestamp(1614265330.9, UTC),
        b'{"test": 2432232314}',
    )

    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
    assert headers["webhook-timestamp"] == "1614265330"


def test_any_secret_of_a_rotation_verifies():
    headers = signed_headers([NEW, OLD], "id", datetime.now(UTC), b"\xff")

    verdicts = [is_signed(secrets, headers, b"\xff") for secrets in ([NEW], [OTHER, OLD], [OTHER], [])]

    assert verdicts == [True, True, False, False]
    assert not is_signed([NEW], headers, b"changed")


def test_old_message_is_refused():
    headers = signed_headers([NEW], "id", datetime.now(UTC) - timedelta(minutes=6), b"")

    assert not is_signed([NEW], headers, b"")


@pytest.mark.parametrize("name", ["webhook-id", "webhook-timestamp", "webhook-signature"])
@pytest.mark.parametrize("value", ["", "nan", "v1", "v1,é,", "\ud800"])
def test_malformed_header_is_a_bad_signature(name, value):
    assert not is_signed([NEW], signed_headers([NEW], "id", datetime.now(UTC), b"") | {name: value}, b"")
