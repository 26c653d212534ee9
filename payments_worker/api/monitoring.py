"""Metrics, alerts and routing."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, FastAPI, Request, Response
from msgspec import Struct
from prometheus_client import generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import Field

from ..domain.monitoring.alerts import Alert
from ..services.forms import Form, Text
from ..services.monitoring import routing
from ..services.monitoring.metrics import Scrape
from ..services.monitoring.watch import Watchdog
from ..store import alerts
from .access import AnyRole, Gateway
from .exchange import call, core_of, read_form, reply
from .openapi import described


@asynccontextmanager
async def _watching(app: FastAPI) -> AsyncIterator[None]:
    watchdog = Watchdog(app.state.core)
    watchdog.start()
    try:
        yield
    finally:
        watchdog.stop()


router = APIRouter(tags=["monitoring"], lifespan=_watching)


class AlertList(Struct):
    alerts: list[Alert]


class RoutingTable(Struct):
    providers: dict[str, routing.Route]


class CallCountForm(Form):
    provider: Text
    calls: Annotated[int, Field(strict=True, ge=0, le=1_000_000_000)]


class CallCount(Struct):
    provider: str
    calls: int


@router.get("/v1/alerts", **described({200: AlertList}))
async def firing_alerts(request: Request, _: AnyRole) -> Response:
    """The alerts that are firing, emergencies first."""
    return reply(AlertList(await call(alerts.firing, core_of(request).database)))


@router.get("/v1/routing", **described({200: RoutingTable}))
async def routing_table(request: Request, _: AnyRole) -> Response:
    """Each provider's health, traffic share and advised timeouts."""
    return reply(RoutingTable(await call(routing.routes, core_of(request))))


@router.post("/v1/call-counts", **described({202: CallCount}, body=CallCountForm))
async def add_call_count(request: Request, _: Gateway) -> Response:
    """The calls that you made to a provider since your last post. Each post adds, so do not repeat one."""
    form = await read_form(request, CallCountForm)
    await call(routing.add_call_count, core_of(request), form.provider, form.calls)
    return reply(CallCount(form.provider, form.calls), 202)


@router.get("/metrics", response_class=Response, **described({200: "text/plain"}))
async def metrics(request: Request, _: AnyRole) -> Response:
    """For Prometheus. Every API process serves the same values, so scrape one address."""
    text = await call(lambda: generate_latest(Scrape(core_of(request))))
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
