"""Bar charts, drawn by pygal as inline SVG and coloured by our style sheet."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

import pygal
from markupsafe import Markup
from pygal.style import Style

from .formats import number


class Chart(NamedTuple):
    title: str
    series: list[str]
    # None where there is nothing to draw.
    svg: Markup | None


def bars(title: str, labels: Sequence[str], series: Mapping[str, Sequence[float]], label_every: int) -> Chart:
    """The series are stacked."""
    if not any(any(values) for values in series.values()):
        return Chart(title, [], None)
    highest = max(map(sum, zip(*series.values(), strict=True)))
    chart = pygal.StackedBar(
        width=460,
        height=160,
        margin=6,
        spacing=6,
        css=[],
        js=[],
        style=Style(label_font_size=11, major_label_font_size=11),
        show_legend=False,
        x_labels=[label if index % label_every == 0 else "" for index, label in enumerate(labels)],
        truncate_label=-1,
        # Counts have no fractions, so a small scale must not be divided further.
        range=(0, max(highest, 4)),
        min_scale=2,
        max_scale=5,
        order_min=0 if highest < 8 else None,
        value_formatter=number,
    )
    for name, values in series.items():
        chart.add(name, [value or None for value in values])
    return Chart(title, list(series), _inline(chart.render(), title))


def _inline(document: bytes, title: str) -> Markup:
    """Leaves out pygal's own style and script, which our Content-Security-Policy forbids."""
    root = ElementTree.fromstring(document)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib.pop("style", None)
    for parent in list(root.iter()):
        parent[:] = [each for each in parent if each.tag not in ("defs", "desc", "title")]
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": title}
    return Markup(ElementTree.tostring(root, encoding="unicode"))
