"""Settings and reports for tests."""

import copy

GATEWAY, OPERATOR, VIEWER = "gateway-token", "operator-token", "viewer-token"
CALLBACK_SECRET = "whsec_Y2FsbGJhY2stc2VjcmV0LWZvci10ZXN0cw=="
EVENTS_SECRET = "whsec_ZXZlbnRzLXNlY3JldC1mb3ItdGVzdHMtMDE="

BASE = {
    "secret_key": "a key that only tests use",
    "tokens": {"gateway": [GATEWAY], "operator": {"oncall": OPERATOR}, "viewer": {"support": VIEWER}},
}


def provider(url, **settings):
    return {"base_url": url, "callback_secret": CALLBACK_SECRET, **settings}


def merged(*tables):
    """Later tables win, key by key."""
    result = {}
    for table in tables:
        for key, value in table.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else copy.deepcopy(value)
    return result


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def report_fields(transaction_id, sent_at, **fields):
    return {
        "transaction_id": transaction_id,
        "provider": "van_a",
        "amount_minor": 4990,
        "currency": "EUR",
        "timeout_type": "read",
        "sent_at": sent_at.isoformat(),
        **fields,
    }
