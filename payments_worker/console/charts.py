"""Bar charts, drawn by pygal as inline SVG and coloured by our style sheet."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple
from xml.etree import ElementTree

import pygal
from markupsafe import Markup
from pygal.style import Style

from ..domain.model import TimeoutType
from ..services.monitoring.overview import Point
from ..services.monitoring.routing import Route
from .formats import utc

_LABELS = 6


class Chart(NamedTuple):
    title: str
    series: list[str]
    # None where there is nothing to draw.
    svg: Markup | None


def of_outcomes(points: list[Point]) -> list[Chart]:
    labels = _times(points)
    by_type = {kind.value: [each.timeouts_by_type[kind] for each in points] for kind in TimeoutType}
    resolved = {
        "other": [max(each.resolved - each.phantom_successes, 0) for each in points],
        "phantom successes": [each.phantom_successes for each in points],
    }
    recovery = {"p99, seconds": [each.recovery.p99_seconds or 0 for each in points]}
    return [
        _bars("Timeouts", labels, by_type),
        _bars("Resolved", labels, resolved),
        _bars("Recovery time", labels, recovery),
    ]


def of_calls(points: list[Point]) -> list[Chart]:
    labels = _times(points)
    lateness = {"p99, seconds": [each.lateness.p99_seconds or 0 for each in points]}
    return [
        _bars("Our calls", labels, {"failed": [each.call_failures for each in points]}),
        _bars("Inquiries late by", labels, lateness),
    ]


def by_hour_of_day(route: Route) -> Chart:
    hours = [f"{hour:02}:00" for hour in range(24)]
    return _bars("Timeouts by hour", hours, {f"7 days, {route.timezone}": route.timeouts_by_hour})


def _times(points: list[Point]) -> list[str]:
    pattern = "%a %Hh" if points[-1].at - points[0].at > timedelta(hours=12) else "%H:%M"
    return [utc(each.at, pattern) for each in points]


def _bars(title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]]) -> Chart:
    """The series are stacked."""
    highest = max(map(sum, zip(*series.values(), strict=True)))
    if not highest:
        return Chart(title, [], None)
    chart = pygal.StackedBar(
        width=420,
        height=150,
        margin=6,
        margin_right=16,
        spacing=6,
        css=[],
        js=[],
        style=Style(label_font_size=11, major_label_font_size=11),
        show_legend=False,
        x_labels=labels,
        x_labels_major_every=len(labels) // _LABELS,
        show_minor_x_labels=False,
        truncate_label=-1,
        # Counts have no fractions, so a small scale must not be divided further.
        range=(0, max(highest, 4)),
        min_scale=2,
        max_scale=5,
        order_min=0 if highest < 8 else None,
        value_formatter=lambda value: f"{value:,.2f}".rstrip("0").rstrip("."),
    )
    for name, values in series.items():
        chart.add(name, [value or None for value in values])
    return Chart(title, list(series), _inline(chart.render(), title))


def _inline(document: bytes, title: str) -> Markup:
    """Our Content-Security-Policy forbids pygal's style and script, so the browser's tooltips stand in."""
    root = ElementTree.fromstring(document)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib.pop("style", None)
    for parent in list(root.iter()):
        notes = {each.get("class"): each.text for each in parent.findall("desc")}
        parent[:] = [each for each in parent if each.tag not in ("defs", "desc", "title")]
        if "x_label" in notes:
            ElementTree.SubElement(parent, "title").text = f"{notes['x_label']}: {notes['value']}"
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": title}
    return Markup(ElementTree.tostring(root, encoding="unicode"))
