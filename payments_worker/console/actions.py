"""Re-driving, resolving and closing cases: first a preview, then the same selection for real."""

import re
from decimal import Decimal
from typing import Annotated, Literal, Self

from fastapi import Response
from pydantic import AfterValidator, BaseModel, model_validator

from ..api.problems import Problem
from ..domain.model import State
from ..domain.money import to_minor
from ..services.forms import Reason, Text
from ..services.operating import bulk, casework
from ..store import cases, search
from . import selections
from .filters import Filters, RowId
from .links import within_console
from .selections import Selection
from .visit import Visit, action

# The rules are tried on this many of a selection, which keeps a preview of any size quick.
TRIED_MAX = 200


def _plain_number(text: str) -> str:
    if not re.fullmatch(r"[0-9]{1,15}(\.[0-9]{1,4})?", text):
        raise ValueError("write digits and at most a decimal point, as in 1234.50")
    return text


class Order(BaseModel):
    # A state means: resolve as that.
    verb: Literal["redrive", "close", State.SUCCESS, State.FAILED, State.REVERSED]
    reason: Reason | None = None
    # In major units, as the pages show them.
    paid: Annotated[str, AfterValidator(_plain_number)] | None = None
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
    tried = Selection(selection.transactions[:TRIED_MAX], unseen=selection.unseen)
    tally = _carry_out(visit, order, tried, dry_run=True)
    results = {each.transaction_id: each for each in [*tally.failures, *tally.results]}
    rows = [(each, results[each.id]) for each in search.load(core.database, list(results)[: bulk.LISTED_MAX])]
    closing = (
        cases.of_payment(core.database, rows[0][0].payment_id) if len(selection) == len(rows) == 1 else []
    )
    open_cases = [each for each in closing if not each.closed_at and each.transaction_id in results]
    return visit.show("preview.html", tally=tally, rows=rows, open_cases=open_cases, **shown)


def confirm(visit: Visit) -> Response:
    order, core = visit.read(Order), visit.core
    selection = selections.recall(core, visit.fields.get("selection", ""))
    if order.verb != "close":
        return visit.show("done.html", order=order, tally=_carry_out(visit, order, selection))
    actor, versions = visit.session.name, selection.case_versions
    closed = casework.close(core, selection.cases, actor, order.reason or "", versions=versions)
    left = casework.why_left(core, sorted({*selection.cases} - {*closed}))
    return visit.show("closed.html", order=order, closed=len(closed), left=left)


def redrive_one(visit: Visit) -> Response:
    """Asking again about one transaction needs no preview."""
    order = visit.read(Order, verb="redrive")
    tally = bulk.redrive(visit.core, _ticked(visit).transaction_ids, visit.session.name, order.reason)
    return visit.show("done.html", order=order, tally=tally)


def _ticked(visit: Visit) -> Choice:
    # A case's box holds its id, a colon and its transaction's id, if it has one.
    boxes = [each.partition(":") for each in visit.fields.getlist("ticked_case")]
    transaction_ids = visit.fields.getlist("ticked") + [each for _, _, each in boxes if each]
    return visit.read(Choice, transaction_ids=transaction_ids, case_ids=[each for each, _, _ in boxes])


def _select(visit: Visit, order: Order) -> Selection:
    choice, filters, core = _ticked(visit), visit.read(Filters), visit.core
    if choice.scope == "ticked" and order.verb == "close":
        return selections.of_cases(core, choice.case_ids)
    if choice.scope == "ticked":
        return selections.of_transactions(core, choice.transaction_ids)
    if order.verb == "close":
        return selections.of_group(core, filters.provider, filters.case)
    return selections.of_filter(core, filters.wanted(core))


def _carry_out(visit: Visit, order: Order, selection: Selection, *, dry_run: bool = False) -> bulk.Summary:
    core, actor, targets = visit.core, visit.session.name, selection.transactions
    if order.verb == "redrive":
        return bulk.redrive(core, targets, actor, order.reason, dry_run=dry_run)
    return bulk.resolve(
        core,
        targets,
        State(order.verb),
        actor,
        order.reason or "",
        paid_minor=_paid_minor(visit, order, selection),
        unseen=selection.unseen,
        dry_run=dry_run,
    )


def _paid_minor(visit: Visit, order: Order, selection: Selection) -> int | None:
    if order.paid is None:
        return None
    found = search.load(visit.core.database, [each.id for each in selection.transactions[:1]])
    try:
        return to_minor(Decimal(order.paid), found[0].currency) if found else None
    except ValueError as error:
        raise Problem(422, f"{error}. Go back and correct it.") from None


ROUTES = [action("/preview", preview), action("/confirm", confirm), action("/redrive", redrive_one)]
