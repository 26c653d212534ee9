"""For load balancers and supervisors."""

from fastapi import APIRouter, Request, Response

from ..services.checking import checks
from .exchange import call, core_of, reply
from .openapi import described

router = APIRouter(tags=["probes"])


@router.get("/healthz", **described({200: dict[str, str]}, token=False))
async def alive() -> Response:
    """The process is running."""
    return reply({"status": "ok"})


@router.get("/readyz", **described({200: dict[str, str]}, 503, token=False))
async def ready(request: Request) -> Response:
    """Reports can be committed. That does not need Redis, so its state is only shown."""
    core = core_of(request)
    await call(checks.require_database, core.database)
    redis = "ok" if await call(checks.redis_answers, core) else "unavailable"
    return reply({"status": "ok", "database": "ok", "redis": redis})
