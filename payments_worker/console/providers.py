"""Each provider's health and measures, and the switch of its mode."""

from typing import Literal

from fastapi import Response
from pydantic import BaseModel

from ..api.problems import Problem
from ..domain.policy import Mode
from ..services.forms import Reason, Text
from ..services.monitoring import overview
from ..services.operating import operators
from ..store import alerts, audit
from . import charts, notices
from .links import link
from .overview import PERIODS, PeriodQuery
from .visit import Visit, action, page, see

_ACTIONS_LISTED = 15


class ProviderQuery(PeriodQuery):
    name: Text


class Switch(BaseModel):
    name: Text
    mode: Mode | Literal["configured"]
    # The override that the page showed.
    seen: Mode | Literal["configured"] | None = None
    reason: Reason


def providers_page(visit: Visit) -> Response:
    core = visit.core
    return visit.show(
        "providers.html",
        summary=overview.overview(core, PERIODS["1h"]),
        notices=notices.read(core),
        alerts=alerts.latest(core.database, most=20),
        actions=audit.actions(core.database, actor=None, since=None, most=_ACTIONS_LISTED),
    )


def provider_page(visit: Visit) -> Response:
    core, query = visit.core, visit.read(ProviderQuery)
    summary = overview.overview(core, PERIODS[query.period])
    provider = next((each for each in summary.providers if each.name == query.name), None)
    if provider is None:
        raise Problem(404, "No provider of that name is configured, or has anything open.")
    points = overview.series(core, PERIODS[query.period], provider.name)
    pattern = [charts.by_hour_of_day(provider.route)] if provider.route else []
    return visit.show(
        "provider.html",
        provider=provider,
        notices=notices.read(core),
        configured=core.policies.configured.providers.get(provider.name),
        alerts=[each for each in summary.alerts if each.provider == provider.name],
        period=query.period,
        periods=PERIODS,
        charts=[*charts.of_outcomes(points), *charts.of_calls(points), *pattern],
    )


def switch_mode(visit: Visit) -> Response:
    switch = visit.read(Switch)
    mode = switch.mode if isinstance(switch.mode, Mode) else None
    try:
        operators.switch_mode(
            visit.core, switch.name, mode, visit.session.name, switch.reason, seen=switch.seen
        )
    except operators.Overtaken as error:
        raise Problem(409, str(error)) from None
    return see(link("/provider", name=switch.name))


ROUTES = [page("/providers", providers_page), page("/provider", provider_page), action("/mode", switch_mode)]
