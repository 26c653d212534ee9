"""Which of many transactions have closed, without reading them."""

from collections.abc import Collection

from ..domain.model import OPEN_STATES, Source
from .database import BY_INDEX, Database, to_json

_CLOSED = f"""{BY_INDEX} SELECT id, decided_by FROM payments_worker.transactions
    WHERE id = ANY(ARRAY(SELECT json_array_elements_text(:ids))) AND state <> ALL(:open)"""


def closed_among(database: Database, transaction_ids: Collection[str]) -> dict[str, Source | None]:
    """Each with what decided it."""
    rows = database.run(_CLOSED, ids=to_json(transaction_ids), open=[each.value for each in OPEN_STATES])
    return {name: Source(decided_by) if decided_by else None for name, decided_by in rows}
