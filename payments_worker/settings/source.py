"""The gateway's own TIMEOUT rows."""

from datetime import timedelta
from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, Field

from .servers import DatabaseUrl
from .values import Duration, PositiveDuration, Section

BACKLOG_RATE = 50.0


def _one_select(query: str) -> str:
    if not (query := query.strip().rstrip("; \t\r\n")):
        raise ValueError("write a SELECT whose columns are named as a report's fields")
    return query


class SourceSettings(Section):
    url: DatabaseUrl
    query: Annotated[str, AfterValidator(_one_select)]
    every: PositiveDuration = timedelta(seconds=30)
    timeout: PositiveDuration = timedelta(seconds=20)
    # Of timestamps that have none.
    timezone: ZoneInfo | None = None
    # An older row is taken as an import is: its customer has left, and there may be very many.
    backlog_after: Duration = timedelta(hours=1)
    backlog_rate: float = Field(BACKLOG_RATE, ge=0.01, allow_inf_nan=False)
