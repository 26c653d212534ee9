"""Addresses within the console. Ids travel in the query, where no character of theirs is special."""

from urllib.parse import urlencode

ROOT = "/console"


def link(path: str, /, **query: object) -> str:
    text = urlencode({name: value for name, value in query.items() if value not in (None, "")})
    return f"{ROOT}{path}?{text}" if text else ROOT + path


def within_console(address: str | None) -> str:
    """An address that came from the browser, if it is one of ours; otherwise the overview."""
    is_ours = address and address.startswith(ROOT + "/") and address.isprintable()
    return address if address and is_ours and not _climbs(address) else link("/")


def _climbs(address: str) -> bool:
    # No path of ours holds a dot or an escape, which is how one would step out of the console.
    return any(each in address.partition("?")[0] for each in ".%\\")
