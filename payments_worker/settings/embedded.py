"""How other commands find the servers of a running `up --embedded` that has the same configuration."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_ADDRESSES = "addresses.json"


def embedded_home(config: Path) -> Path:
    """Each configuration file has its own, since data is of no use under another's providers and keys."""
    # PostgreSQL refuses to run as root, and the user it runs as instead cannot enter root's home.
    base = "/var/lib" if os.geteuid() == 0 else os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    name = hashlib.sha256(os.fsencode(config.parent.resolve() / config.name)).hexdigest()[:12]
    # Path.expanduser would raise for a container's user that has no home.
    return Path(os.path.expanduser(base), "payments-worker", name)  # noqa: PTH111


@contextmanager
def announced(config: Path, urls: dict[str, str]) -> Iterator[None]:
    """The lock marks the addresses as live, and goes with this process however that ends."""
    path = embedded_home(config) / _ADDRESSES
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}")
    draft.touch(mode=0o600)
    with draft.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(json.dumps(urls), file=file, flush=True)
        draft.replace(path)
        yield


def announced_urls(config: Path) -> dict[str, str]:
    try:
        file = (embedded_home(config) / _ADDRESSES).open()
    except OSError:
        return {}
    with file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return dict(json.load(file))
    return {}
