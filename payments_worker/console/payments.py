"""Searching for transactions, and one payment's timeline."""

from fastapi import Response
from pydantic import BaseModel

from ..api.problems import Problem
from ..domain.model import State
from ..domain.payment_state import next_action
from ..services import timeline, views
from ..services.forms import Text
from ..store import search
from ..store.search import Filter
from .filters import ROWS, Filters, TransactionPosition
from .links import link
from .visit import Visit, page, see


class PaymentQuery(BaseModel):
    id: Text


def search_page(visit: Visit) -> Response:
    filters, after = visit.read(Filters), visit.read(TransactionPosition).cursor
    found = search.page(visit.core.database, filters.wanted(visit.core), after=after, most=ROWS)
    if filters.q and filters == Filters(q=filters.q) and not after:
        payment_ids = {each.payment_id for each in found.transactions}
        if len(payment_ids) == 1 and not found.next:
            return see(link("/payment", id=payment_ids.pop()))
        if not payment_ids and _is_merchant(visit, filters.q):
            return see(link("/search", merchant=filters.q))
        # A payment that was cancelled before any report has no transaction.
        if not payment_ids and views.find_payment(visit.core, filters.q):
            return see(link("/payment", id=filters.q))
    return visit.show(
        "search.html",
        filters=filters,
        found=found,
        is_first=after is None,
        providers=list(visit.core.adapters),
        states=list(State),
    )


def payment_page(visit: Visit) -> Response:
    payment = views.find_payment(visit.core, visit.read(PaymentQuery).id)
    if payment is None:
        raise Problem(404, "There is no payment with that id. Search finds one by any of its references.")
    story = timeline.of_payment(visit.core, payment)
    return visit.show("payment.html", payment=payment, story=story, next_action=next_action(payment))


def _is_merchant(visit: Visit, merchant: str) -> bool:
    return bool(search.page(visit.core.database, Filter(merchant=merchant), most=1).transactions)


ROUTES = [page("/search", search_page), page("/payment", payment_page)]
