"""Reading a provider's callback as evidence."""

from collections.abc import Mapping

from ...domain.evidence import Evidence
from ...domain.model import Source
from ...providers.adapter import BadSignature, Callback
from ...providers.replies import storable
from ..accounts import NoAccount
from ..core import Core
from ..forms import ID_LENGTH_MAX, is_storable


def read_callback(
    core: Core, provider: str, headers: Mapping[str, str], body: bytes, merchant_id: str | None = None
) -> tuple[list[Evidence], Callback]:
    """Raises BadSignature or UnreadableCallback."""
    try:
        callback = core.accounts.adapter(provider, merchant_id).read_callback(headers, body)
    except NoAccount:
        # A stranger must not learn which merchants have an account.
        raise BadSignature from None
    # An id that we could not have stored is none of ours.
    evidence = [
        Evidence(transaction_id, Source.CALLBACK, storable(answer), provider, merchant_id=merchant_id)
        for transaction_id, answer in callback.answers
        if 0 < len(transaction_id) <= ID_LENGTH_MAX and is_storable(transaction_id)
    ]
    return evidence, callback
