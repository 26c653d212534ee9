"""Releasing what rules 17 and 18 hold: first a preview, then what that counted."""

from fastapi import Response
from pydantic import BaseModel

from ..services.forms import Instant, Reason, Text
from ..services.operating import releasing
from .visit import Visit, action


class Order(BaseModel):
    name: Text
    reason: Reason


class Confirmation(Order):
    shown_at: Instant


def preview(visit: Visit) -> Response:
    order = visit.read(Order)
    found = releasing.release(visit.core, order.name, visit.session.name, order.reason, dry_run=True)
    return visit.show("release.html", order=order, found=found)


def confirm(visit: Visit) -> Response:
    order = visit.read(Confirmation)
    found = releasing.release(
        visit.core, order.name, visit.session.name, order.reason, shown_at=order.shown_at
    )
    return visit.show("release.html", order=order, found=found)


ROUTES = [action("/preview-release", preview), action("/release", confirm)]
