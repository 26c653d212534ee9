"""Releasing what rules 17 and 18 hold."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field

from ..services.forms import Form, Instant, Reason, Text
from ..services.operating import releasing
from .access import Operator
from .exchange import core_of, read_form, reply
from .openapi import described

router = APIRouter(prefix="/v1", tags=["operators"])


class ReleaseForm(Form):
    reason: Reason
    dry_run: Annotated[bool, Field(strict=True)] = False
    shown_at: Instant | None = None


@router.post("/providers/{name}/release", **described({200: releasing.Releasing}, 404, body=ReleaseForm))
async def release_holds(request: Request, name: Text, caller: Operator) -> Response:
    """Lets go of held not-founds and reversals. With a dry run's `shown_at`, of only those it counted."""
    form = await read_form(request, ReleaseForm)
    # No deadline: giving up would not stop the work, only hide its result.
    done = await asyncio.to_thread(
        releasing.release,
        core_of(request),
        name,
        caller.name,
        form.reason,
        shown_at=form.shown_at,
        dry_run=form.dry_run,
    )
    return reply(done)
