"""Spreads merchants' scheduled work, so that it does not all reach a provider in the same second."""

import hashlib


def merchant_delay_seconds(merchant_id: str, spread_seconds: int = 300) -> int:
    """A delay from 0 to `spread_seconds`, both included, that is the same in every process and release."""
    if spread_seconds < 0:
        raise ValueError(f"spread_seconds must be 0 or more, not {spread_seconds}")
    digest = hashlib.sha256(merchant_id.encode()).digest()
    return int.from_bytes(digest[:8], "big") % (spread_seconds + 1)
