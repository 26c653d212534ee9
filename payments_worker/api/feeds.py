"""Lists that are read a page at a time: events and cases."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from msgspec import Struct

from ..domain.cases import CaseReason
from ..services import feed
from ..services.forms import Text
from ..store import cases
from .access import AnyRole
from .exchange import call, core_of, reply
from .openapi import described
from .problems import Problem, ProblemDocument

PAGE_MAX = 1000

router = APIRouter(prefix="/v1", tags=["feeds"])

Cursor = Annotated[str, Query(pattern=r"^[0-9]{0,18}$", description="The last page's `next`.")]
Limit = Annotated[int, Query(ge=1, description=f"A page holds at most {PAGE_MAX}.")]


class CasePage(Struct):
    cases: list[cases.Case]
    # None on the last page.
    next: str | None


class RefusedCursor(ProblemDocument):
    after: str


@router.get("/events", **described({200: feed.EventPage, 409: RefusedCursor}, 422))
async def event_feed(request: Request, _: AnyRole, after: Cursor = "", limit: Limit = PAGE_MAX) -> Response:
    """Following `next` never skips an event. A cursor that would gets 409, with one that will not."""
    try:
        return reply(await call(feed.read, core_of(request), int(after or 0), min(limit, PAGE_MAX)))
    except feed.UnknownCursor as error:
        raise Problem(409, str(error), after=error.after) from None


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
