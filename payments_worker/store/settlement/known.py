"""What a file's reader must know of our transactions, where a row means nothing without it."""

from collections.abc import Collection
from typing import NamedTuple

from ...domain.model import Kind
from ..database import Database


class Known(NamedTuple):
    kind: Kind
    amount_minor: int


def known(database: Database, provider: str | None, ids: Collection[str]) -> dict[str, Known]:
    sql = """SELECT id, kind, amount_minor FROM payments_worker.transactions
        WHERE id = ANY(:ids) AND (CAST(:provider AS text) IS NULL OR provider = :provider)"""
    rows = database.run(sql, ids=list(ids), provider=provider) if ids else ()
    return {key: Known(Kind(kind), amount_minor) for key, kind, amount_minor in rows}
