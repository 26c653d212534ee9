"""Searching for transactions, and one payment's timeline."""

from fastapi import Response
from pydantic import BaseModel

from ..api.problems import Problem
from ..domain.model import Kind, State, Transaction
from ..domain.payment_state import next_action
from ..services import views
from ..services.forms import BadInput, Text
from ..services.operating import timeline
from ..services.work.holds import LASTING
from ..store import search
from ..store.search import Filter
from .filters import Filters, TransactionPosition
from .links import link
from .paging import search_once
from .visit import Visit, page, see


class PaymentQuery(BaseModel):
    id: Text


def search_page(visit: Visit) -> Response:
    # The form has no field for these two, so they must not filter unseen.
    filters, after = visit.read(Filters, queue=None, case=None), visit.read(TransactionPosition).cursor
    shown = {
        "filters": filters,
        "providers": list(visit.core.adapters),
        "states": list(State),
        "kinds": list(Kind),
        "holds": LASTING,
    }
    try:
        found = search_once(visit.core.database, filters.wanted(visit.core), after)
    except BadInput as error:
        return visit.show("search.html", 422, error=str(error), **shown)
    is_lookup = filters == Filters(q=filters.q) and not after and not found.next
    if filters.q and is_lookup and (address := _shortcut(visit, filters.q, found.transactions)):
        return see(address)
    if is_lookup and filters.q and found.unreadable:
        # This raises, with the cause.
        views.find_transaction(visit.core, found.unreadable[0])
    stopped_at = found.next.reported_at if found.next and not found.next.id else None
    return visit.show("search.html", found=found, stopped_at=stopped_at, is_first=after is None, **shown)


def payment_page(visit: Visit) -> Response:
    payment = views.find_payment(visit.core, visit.read(PaymentQuery).id)
    if payment is None:
        raise Problem(404, "There is no payment with that id. Search finds one by any of its references.")
    story = timeline.of_payment(visit.core, payment)
    return visit.show("payment.html", payment=payment, story=story, next_action=next_action(payment))


def _shortcut(visit: Visit, reference: str, found: list[Transaction]) -> str | None:
    """Where a reference leads, if it can mean only one thing."""
    if payment_ids := {each.payment_id for each in found}:
        return link("/payment", id=payment_ids.pop()) if len(payment_ids) == 1 else None
    # A payment that was cancelled before any report has no transaction.
    if views.find_payment(visit.core, reference):
        return link("/payment", id=reference)
    of_merchant = search.page(visit.core.database, Filter(merchant=reference), most=1)
    return link("/search", merchant=reference) if of_merchant.transactions else None


ROUTES = [page("/search", search_page), page("/payment", payment_page)]
