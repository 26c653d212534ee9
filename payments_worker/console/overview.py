"""The first page: what is at stake, what is wrong, and whether the machinery runs."""

from datetime import timedelta
from typing import Literal

from fastapi import Response
from pydantic import BaseModel
from yarl import URL

from ..domain.cases import EMERGENCIES
from ..services.checking.checks import redis_answers
from ..services.monitoring import overview
from . import charts, notices
from .visit import Visit, page

PERIODS = {"1h": timedelta(hours=1), "24h": timedelta(hours=24), "3d": timedelta(days=3)}


class PeriodQuery(BaseModel):
    period: Literal["1h", "24h", "3d"] = "1h"


def overview_page(visit: Visit) -> Response:
    core, period = visit.core, visit.read(PeriodQuery).period
    summary = overview.overview(core, PERIODS[period])
    return visit.show(
        "overview.html",
        summary=summary,
        notices=notices.read(core),
        emergencies=sum(count for reason, count in summary.cases.items() if reason in EMERGENCIES),
        period=period,
        periods=PERIODS,
        charts=charts.of_outcomes(overview.series(core, PERIODS[period])),
        redis_answers=redis_answers(core),
        flower_url=_flower_url(visit),
    )


def _flower_url(visit: Visit) -> str:
    flower = visit.core.settings.flower
    # Where it listens on every address, the one that reached us reaches it too.
    host = visit.request.url.hostname if flower.host in ("0.0.0.0", "::") else flower.host
    return flower.url or str(URL.build(scheme="http", host=host or flower.host, port=flower.port))


ROUTES = [page("/", overview_page)]
