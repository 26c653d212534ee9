"""Re-driving, resolving and closing cases: first a preview, then the same selection for real."""

from collections.abc import Iterable
from itertools import islice
from typing import Literal, Self

from fastapi import Response
from pydantic import BaseModel, model_validator

from ..api.problems import Problem
from ..domain.decision import Decision
from ..domain.model import State
from ..services.forms import Reason, Text
from ..services.operating import bulk, casework, operators, timeline
from ..store import cases, search
from . import selections
from .filters import Filters, RowId
from .links import within_console
from .selections import Selection
from .visit import Visit, action

# The rules are tried on this many of a selection, which keeps a preview of any size quick.
TRIED_MAX = 200


class Order(BaseModel):
    # A state means: resolve as that.
    verb: Literal["redrive", "close", State.SUCCESS, State.FAILED, State.REVERSED]
    reason: Reason | None = None
    back: str | None = None

    @model_validator(mode="after")
    def _has_reason(self) -> Self:
        if self.verb != "redrive" and not self.reason:
            raise ValueError("Give a reason: it is recorded with your name. Go back and add one.")
        self.back = within_console(self.back)
        return self


class Choice(BaseModel):
    scope: Literal["ticked", "all"] = "ticked"
    transaction_ids: list[Text]
    case_ids: list[RowId]


def preview(visit: Visit) -> Response:
    order, core = visit.read(Order), visit.core
    selection = _select(visit, order)
    if not selection:
        raise Problem(422, "Nothing is selected, or nothing open matches. Go back and tick at least one row.")
    shown = {"order": order, "total": len(selection), "selection": selections.keep(core, selection)}
    if order.verb == "close":
        listed = cases.by_ids(core.database, selection.cases[: bulk.LISTED_MAX])
        return visit.show("preview_cases.html", listed=listed, **shown)
    tally = _carry_out(visit, order, list(islice(selection.ids(), TRIED_MAX)), dry_run=True)
    results = {each.transaction_id: each for each in [*tally.failures, *tally.results]}
    listed_ids = list(results)[: bulk.LISTED_MAX]
    rows = [(each, results[each.id]) for each in search.load(core.database, listed_ids)]
    effects = _effects(visit, order, listed_ids) if len(selection) == 1 and not tally.failed else []
    return visit.show("preview.html", tally=tally, rows=rows, effects=effects, **shown)


def confirm(visit: Visit) -> Response:
    order, core = visit.read(Order), visit.core
    selection = selections.recall(core, visit.fields.get("selection", ""))
    if order.verb == "close":
        closed = casework.close(core, selection.cases, visit.session.name, order.reason or "")
        return visit.show("closed.html", order=order, closed=len(closed), total=len(selection))
    # The provider may have answered since the preview, and the operator has not seen that answer.
    tally = _carry_out(visit, order, selection.unchanged(core))
    return visit.show("done.html", order=order, tally=tally, skipped=len(selection) - tally.total)


def redrive_one(visit: Visit) -> Response:
    """Asking again about one transaction needs no preview."""
    order = visit.read(Order, verb="redrive")
    tally = _carry_out(visit, order, _ticked(visit).transaction_ids)
    return visit.show("done.html", order=order, tally=tally, skipped=0)


def _ticked(visit: Visit) -> Choice:
    # A case's box holds its id, a colon and its transaction's id, if it has one.
    boxes = [each.partition(":") for each in visit.fields.getlist("ticked_case")]
    transaction_ids = visit.fields.getlist("ticked") + [each for _, _, each in boxes if each]
    return visit.read(Choice, transaction_ids=transaction_ids, case_ids=[each for each, _, _ in boxes])


def _select(visit: Visit, order: Order) -> Selection:
    choice, filters, core = _ticked(visit), visit.read(Filters), visit.core
    if choice.scope == "ticked" and order.verb == "close":
        return Selection(cases=choice.case_ids)
    if choice.scope == "ticked":
        return selections.of_transactions(core, choice.transaction_ids)
    if order.verb == "close":
        return Selection(
            cases=[each.id for each in selections.of_cases(core, filters.provider, filters.case)]
        )
    return selections.of_filter(core, filters.wanted(core))


def _carry_out(visit: Visit, order: Order, ids: Iterable[str], *, dry_run: bool = False) -> bulk.Summary:
    core, actor = visit.core, visit.session.name
    if order.verb == "redrive":
        return bulk.redrive(core, ids, actor, order.reason, dry_run=dry_run)
    return bulk.resolve(core, ids, State(order.verb), actor, order.reason or "", dry_run=dry_run)


def _effects(visit: Visit, order: Order, ids: list[str]) -> list[str]:
    if not isinstance(order.verb, State):
        return []
    changes = operators.resolve(
        visit.core, ids, order.verb, visit.session.name, order.reason or "", dry_run=True
    )
    return [line for each in changes if each.decision for line in _in_words(each.decision)]


def _in_words(decision: Decision) -> list[str]:
    return [
        *(f"History: {timeline.describe(each)}" for each in decision.history),
        *(f"The gateway is told: {each.type}" for each in decision.events),
        *(f"A case opens: {each.detail}" for each in decision.cases_opened),
        *(["Its open cases, if any, close"] if decision.cases_closed else []),
        f"The payment is then {decision.payment.state.replace('_', ' ')}",
    ]


ROUTES = [action("/preview", preview), action("/confirm", confirm), action("/redrive", redrive_one)]
