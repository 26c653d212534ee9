"""Templates. Everything written into them is escaped."""

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from ..domain.money import format_money
from ..domain.monitoring.alerts import CASE_RULES
from ..domain.work import next_action_at
from ..services.operating import standing
from ..services.operating.status import TOLD_DIRECTLY
from . import formats
from .links import link

_templates = Environment(
    loader=PackageLoader("payments_worker.console"),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=lambda value: "" if value is None else value,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {
    "CASE_RULES": CASE_RULES,
    "TOLD_DIRECTLY": TOLD_DIRECTLY,
    "amounts": standing.amounts,
    "remarks": standing.remarks,
    "link": link,
    "money": format_money,
    "next_action_at": next_action_at,
    "ABSENT": formats.ABSENT,
}
_templates.filters |= {
    each.__name__: each
    for each in (
        formats.age,
        formats.counted,
        formats.duration,
        formats.number,
        formats.percent,
        formats.utc,
        formats.with_code,
        formats.words,
    )
}


def compile_templates() -> None:
    """At start-up, so that no first visitor waits for it."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    page = _templates.get_template(template).render({"session": None, "now": None} | values)
    return HTMLResponse(page, status)
