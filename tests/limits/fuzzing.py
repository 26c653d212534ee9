"""Seeded and quick. FUZZ_SCALE=50 tries fifty times as many inputs, and new ones each time."""

import copy
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

SCALE = int(os.environ.get("FUZZ_SCALE", 1))


def tries(count):
    return settings(
        max_examples=count * SCALE,
        derandomize=SCALE == 1,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )


def spliced(*pieces):
    """Text that comes close to a format, which random characters never would."""
    piece = st.sampled_from([*pieces, *AWKWARD_TEXT]) | st.text("0123456789", min_size=1, max_size=4)
    return st.lists(piece, max_size=8).map("".join)


AWKWARD_TEXT = [
    "",
    " ",
    "\x00",
    "\ud800",
    "\n",
    "..",
    "/",
    "%",
    "\\",
    "\\u0000",
    "'",
    "ß",
    "²",
    "٣",
    "9" * 5000,
]
AWKWARD_NUMBERS = [0, -1, 2**31, 2**53, 2**63, 2**64, -(2**70), 10**400, 1e308, 5e-324, float("nan")]
text = st.sampled_from(AWKWARD_TEXT) | st.text(max_size=12)
values = st.recursive(
    st.none() | st.booleans() | text | st.sampled_from(AWKWARD_NUMBERS) | st.integers() | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(text, inner, max_size=3),
    max_leaves=4,
)


def places(document):
    for key in list(document) if isinstance(document, dict) else range(len(document)):
        yield document, key
        if isinstance(document[key], dict | list):
            yield from places(document[key])


@st.composite
def damaged(draw, document):
    """A good document with a value or two removed or replaced."""
    document = copy.deepcopy(document)
    for _ in range(draw(st.integers(1, 2))):
        if found := list(places(document)):
            holder, key = found[draw(st.integers(0, len(found) - 1))]
            if draw(st.integers(0, 5)) == 5:
                del holder[key]
            else:
                holder[key] = draw(values)
    return document
