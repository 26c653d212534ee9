"""How long finished work is kept."""

from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import PlainValidator

from .values import Section, parse_duration


def _kept_at_least(days: int, why: str) -> PlainValidator:
    def read(value: Any) -> timedelta | str | None:
        if value in (None, "never"):
            return value  # type: ignore[no-any-return]
        if (length := parse_duration(value)) < timedelta(days=days):
            raise ValueError(f'write at least "{days}d", or "never": {why}')
        return length

    return PlainValidator(read)


Age = timedelta | Literal["never"]


class Retention(Section):
    # Unset, events go after 90 days if they are pushed. Of the feed, we cannot know how far it was read.
    events_after: Annotated[Age | None, _kept_at_least(7, "a gateway may need to read the feed again")] = None
    payments_after: Annotated[
        Age, _kept_at_least(90, "a late success or a repeated report must still find its payment")
    ] = "never"
