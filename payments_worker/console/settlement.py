"""Reconciliation runs, and their exceptions."""

from fastapi import Response

from ..api.problems import Problem
from ..domain.settlement.findings import ExceptionKind
from ..services.operating.status import describe_interrupted
from ..store.database import Database
from ..store.settlement import runs
from .filters import ROWS, RowId, RowPosition
from .visit import Visit, page


class RunQuery(RowPosition):
    id: RowId
    kind: ExceptionKind | None = None


def runs_page(visit: Visit) -> Response:
    database, after = visit.core.database, visit.read(RowPosition).after
    found = runs.recent_runs(database, before=after or None, most=ROWS + 1)
    return visit.show(
        "runs.html",
        runs=found[:ROWS],
        unfinished=[] if after else runs.unfinished_runs(database),
        interrupted=_interrupted(database),
        failing=[each for each in runs.unfinished_pulls(database) if each.error],
        after=found[ROWS - 1].id if len(found) > ROWS else None,
        is_first=not after,
    )


def run_page(visit: Visit) -> Response:
    database, query = visit.core.database, visit.read(RunQuery)
    run = runs.run(database, query.id)
    if run is None:
        raise Problem(404, "There is no settlement run with that number.")
    rows = runs.exceptions_of_run(database, query.id, kind=query.kind, after=query.after, most=ROWS + 1)
    return visit.show(
        "run.html",
        run=run,
        interrupted=_interrupted(database),
        kind=query.kind,
        rows=rows[:ROWS],
        after=rows[ROWS - 1].number if len(rows) > ROWS else None,
        is_first=not query.after,
    )


def _interrupted(database: Database) -> dict[int | None, str]:
    return {each.id: describe_interrupted(each) for each in runs.interrupted_runs(database)}


ROUTES = [page("/settlement", runs_page), page("/run", run_page)]
