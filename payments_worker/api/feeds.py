"""Lists that are read a page at a time: events and cases."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from msgspec import Struct

from ..domain.cases import CaseReason
from ..services.forms import Text
from ..store import cases, events
from .access import AnyRole
from .exchange import call, core_of, reply
from .openapi import described

PAGE_MAX = 1000

router = APIRouter(prefix="/v1", tags=["feeds"])

Cursor = Annotated[str, Query(pattern=r"^[0-9]{0,18}$", description="The last page's `next`.")]
Limit = Annotated[int, Query(ge=1, description=f"A page holds at most {PAGE_MAX}.")]


class EventPage(Struct):
    events: list[events.Envelope]
    next: str


class CasePage(Struct):
    cases: list[cases.Case]
    # None on the last page.
    next: str | None


@router.get("/events", **described({200: EventPage}, 422))
async def event_feed(request: Request, _: AnyRole, after: Cursor = "", limit: Limit = PAGE_MAX) -> Response:
    """Following `next` never skips an event."""
    position = int(after or 0)
    page = await call(events.feed, core_of(request).database, position, min(limit, PAGE_MAX))
    return reply(
        EventPage([events.envelope(each) for each in page], str(page[-1].position if page else position))
    )


@router.get("/cases", **described({200: CasePage}, 422))
async def open_cases(
    request: Request,
    _: AnyRole,
    provider: Text | None = None,
    reason: CaseReason | None = None,
    after: Cursor = "",
    limit: Limit = PAGE_MAX,
) -> Response:
    """The open cases, oldest first."""
    most, database = min(limit, PAGE_MAX), core_of(request).database
    page = await call(
        cases.list_open, database, provider=provider, reason=reason, after=int(after or 0), most=most
    )
    return reply(CasePage(page, str(page[-1].id) if len(page) == most else None))
