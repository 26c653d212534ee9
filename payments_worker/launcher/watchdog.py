"""Ties a child's life to this process's."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

# Its input closes however this process ends, kill -9 included. CONT wakes a frozen child.
_SCRIPT = 'read -r _; kill -s "$1" "$2"; kill -s CONT "$2"'


@contextmanager
def watchdog(pid: int, stop_signal: signal.Signals) -> Iterator[None]:
    """Should this process die during the block, `pid` gets the signal."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _SCRIPT, "watchdog", stop_signal.name.removeprefix("SIG"), str(pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            yield
        finally:
            process.kill()
