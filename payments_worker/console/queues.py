"""What waits for a person: the focused queue, and the cases."""

from fastapi import Response

from ..services.monitoring import backlogs
from ..store import cases, search
from .filters import ROWS, Filters, RowPosition, TransactionPosition
from .visit import Visit, page


def focused_page(visit: Visit) -> Response:
    core, after = visit.core, visit.read(TransactionPosition).cursor
    filters = Filters(provider=visit.read(Filters).provider, queue="focused", state="open")
    waiting = backlogs.current(core)
    return visit.show(
        "focused.html",
        filters=filters,
        groups={name: backlog for name, backlog in waiting.items() if backlog.focused},
        found=search.page(core.database, filters.wanted(core), after=after, most=ROWS),
        is_first=after is None,
    )


def cases_page(visit: Visit) -> Response:
    database, given, after = visit.core.database, visit.read(Filters), visit.read(RowPosition).after
    rows = cases.list_open(database, provider=given.provider, reason=given.case, after=after, most=ROWS + 1)
    transactions = search.load(database, [each.transaction_id for each in rows if each.transaction_id])
    return visit.show(
        "cases.html",
        filters=Filters(provider=given.provider, case=given.case),
        groups=cases.groups(database),
        rows=rows[:ROWS],
        transactions={each.id: each for each in transactions},
        after=rows[ROWS - 1].id if len(rows) > ROWS else None,
        is_first=not after,
    )


ROUTES = [page("/focused", focused_page), page("/cases", cases_page)]
