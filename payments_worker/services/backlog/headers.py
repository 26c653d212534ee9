"""Tells the columns that an export merely carries along from ours, misspelt or under another name."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from ...domain.money import EXPONENTS
from ...files import FileError
from ...files.model import header_key
from ..forms import BadInput
from .rows import COLUMN_NAMES

NAMES_BY_KEY = {header_key(name): name for name in COLUMN_NAMES}
_key = lru_cache(maxsize=1024)(header_key)

# A shorter name that is two letters off is another word: parent_id, order_paid, amount_major.
_TWO_SLIPS_FROM_LENGTH = 12

_KINDS = {
    "refund": "refund 환불",
    "transfer": "transfer payout 이체 송금",
    "void": "void cancel reversal 취소 승인취소",
    "capture": "capture 매입",
}
_KINDS_BY_WORD = {word: kind for kind, words in _KINDS.items() for word in words.split()}
# A charge may be paid by transfer, and may since have been cancelled.
_NOT_OF_KIND = re.compile("method|status|state|수단|상태")


def check_ignored(
    ignored: Iterable[tuple[str, str]],
    own: Collection[str],
    defaults: Mapping[str, str],
    providers: Collection[str],
) -> None:
    """Raises BadInput if an ignored column gives another kind, provider or currency than the row would get.

    `own` names the fields that the row states. Asked about in the wrong place, a payment is not found.
    """
    for name, cell in ignored:
        if len(cell) > 64:
            continue
        key = _key(cell)
        told = {
            "kind": None
            if "kind" in defaults or _NOT_OF_KIND.search(_key(name))
            else _KINDS_BY_WORD.get(key),
            "provider": next((each for each in providers if _key(each) == key), None),
            "currency": cell.strip() if cell.strip() in EXPONENTS else None,
        }
        for field, value in told.items():
            if value and field not in own and value != defaults.get(field):
                raise BadInput(
                    f"{cell.strip()!r} under {name[:60]!r}, which is not read, looks like the row's {field}; "
                    f"give the row a column named {field!r}, or remove that one"
                )


def ignored_columns(header: Sequence[str], line: int | None = None) -> list[str]:
    """The names that are not ours. Raises FileError for one that looks meant for a column that is absent.

    Without its payment_id a second charge passes for a first, and without its kind a transfer for a charge.
    """
    keys = {name.strip(): header_key(name) for name in header}
    ignored = [name for name, key in keys.items() if name and key not in NAMES_BY_KEY]
    present = set(keys.values())
    for name in ignored:
        if meant := [NAMES_BY_KEY[key] for key in _resembled(keys[name]) if key not in present]:
            problem = (
                f"looks like a misspelling of the column {meant[0]!r}. Name it that; "
                "if it holds something else, remove it or give it a clearly different name"
            )
            raise FileError(problem, line, name)
    return ignored


@lru_cache(maxsize=1024)
def _resembled(key: str) -> list[str]:
    return [ours for ours in NAMES_BY_KEY if _is_near(key, ours)]


def _is_near(key: str, ours: str) -> bool:
    """A slip is a letter that was added, dropped, changed, or swapped with the next."""
    slips_max = 2 if len(ours) >= _TWO_SLIPS_FROM_LENGTH else 1
    if abs(len(key) - len(ours)) > slips_max:
        return False
    shared = sum(block.size for block in SequenceMatcher(None, key, ours).get_matching_blocks())
    return max(len(key), len(ours)) - shared <= slips_max
