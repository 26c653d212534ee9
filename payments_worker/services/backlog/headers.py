"""Tells the columns that an export merely carries along from ours, misspelt."""

from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from ...files import FileError
from ...files.model import header_key
from .rows import COLUMN_NAMES

NAMES_BY_KEY = {header_key(name): name for name in COLUMN_NAMES}

# A shorter name that is two letters off is another word: parent_id, order_paid, amount_major.
_TWO_SLIPS_FROM_LENGTH = 12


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
