"""Reading the filters that operators type, on the command line or into a task call."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import BeforeValidator

from ...domain.cases import CaseReason
from ...domain.model import Kind, State
from ...settings.values import parse_duration
from ...store import search
from ...store.search import Filter
from ..core import Core
from ..forms import BadInput, Form, Text, read_form
from ..work.holds import LASTING


def _states(value: object) -> object:
    if not isinstance(value, str | list | tuple):
        return value
    given = [value] if isinstance(value, str) else value
    names = [name.strip().upper() for each in given for name in str(each).split(",")]
    if not set(names) <= {*State, search.OPEN.upper()}:
        raise ValueError(f"write {search.OPEN}, or any of {', '.join(State)}")
    return [name if name in set(State) else search.OPEN for name in names]


def _queue(value: object) -> object:
    return value.lower().removeprefix("payments.") if isinstance(value, str) else value


class FilterForm(Form):
    provider: Text | None = None
    state: Annotated[tuple[str, ...], BeforeValidator(_states)] = ()
    since: Text | None = None
    until: Text | None = None
    queue: Annotated[Literal["inquiry", "focused"] | None, BeforeValidator(_queue)] = None
    case: CaseReason | None = None
    kind: Kind | None = None
    hold: Literal["any", "blind", "no_control", "brake"] | None = None
    merchant: Text | None = None
    reference: Text | None = None
    unresolved_as_of: Text | None = None


def read_filter(core: Core, **fields: object) -> Filter:
    """Takes the fields of FilterForm. Raises BadInput."""
    form = read_form(FilterForm, fields)
    wanted = Filter(
        provider=known_provider(core, form.provider),
        states=form.state,
        since=read_moment(core, "since", form.since),
        until=read_moment(core, "until", form.until),
        queue=form.queue,
        case_reason=form.case,
        kind=form.kind,
        holds=tuple(each for each in LASTING if form.hold in ("any", each)),
        merchant=form.merchant,
        reference=form.reference,
        unresolved_as_of=read_moment(core, "unresolved_as_of", form.unresolved_as_of),
    )
    if wanted.since and wanted.until and wanted.since >= wanted.until:
        raise BadInput("since: must be earlier than until")
    return wanted


def known_provider(core: Core, name: str | None) -> str | None:
    """A misspelt name must not read as "nothing is open". A retired one still has its transactions."""
    if name is not None and name not in core.adapters:
        read_form(FilterForm, {"provider": name})
        if not search.count(core.database, Filter(provider=name), most=1):
            core.check_provider(name)
    return name


def read_moment(core: Core, field: str, text: str | None) -> datetime | None:
    """ISO 8601, in UTC unless it names a zone; or an age, such as 2h."""
    if text is None:
        return None
    try:
        if text[-1:].islower():
            return core.clock.now() - parse_duration("0s" if text == "now" else text)
        moment = datetime.fromisoformat(text)
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise BadInput(f"{field}: write a time such as 2027-01-02T14:00:00Z, or an age such as 2h") from None
