"""Reconciliation runs, and their exceptions."""

from fastapi import Response

from ..api.problems import Problem
from ..domain.settlement import ExceptionKind
from ..store import settlement
from .filters import ROWS, RowId, RowPosition
from .visit import Visit, page


class RunQuery(RowPosition):
    id: RowId
    kind: ExceptionKind | None = None


def runs_page(visit: Visit) -> Response:
    database, after = visit.core.database, visit.read(RowPosition).after
    runs = settlement.recent_runs(database, before=after or None, most=ROWS + 1)
    return visit.show(
        "runs.html",
        runs=runs[:ROWS],
        failing=[each for each in settlement.unfinished_pulls(database) if each.error],
        after=runs[ROWS - 1].id if len(runs) > ROWS else None,
        is_first=not after,
    )


def run_page(visit: Visit) -> Response:
    database, query = visit.core.database, visit.read(RunQuery)
    run = settlement.run(database, query.id)
    if run is None:
        raise Problem(404, "There is no settlement run with that number.")
    rows = settlement.exceptions_of_run(database, query.id, kind=query.kind, after=query.after, most=ROWS + 1)
    return visit.show(
        "run.html",
        run=run,
        kind=query.kind,
        rows=rows[:ROWS],
        after=rows[ROWS - 1].number if len(rows) > ROWS else None,
        is_first=not query.after,
    )


ROUTES = [page("/settlement", runs_page), page("/run", run_page)]
