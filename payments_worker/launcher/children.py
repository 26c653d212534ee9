"""Child processes that never outlive this one."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from .interrupts import uninterrupted

STOP_TIMEOUT_SECONDS = 60

# Its input closes however this process ends, kill -9 included. CONT wakes a frozen child.
_WATCHDOG = 'read -r _; kill -s "$1" "$2"; kill -s CONT "$2"'


@contextmanager
def child(
    command: list[str], stop_signal: signal.Signals, **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """It gets the signal when the block ends, which waits for it, or else when this process dies."""
    with ExitStack() as stack:
        with uninterrupted():
            # In a session of its own, Ctrl-C does not reach a server before its clients have finished.
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
            stack.enter_context(_watchdog(process.pid, stop_signal))
            stack.callback(_end, process, stop_signal)
        yield process


def _end(process: subprocess.Popen[bytes], stop_signal: signal.Signals) -> None:
    with uninterrupted():
        process.send_signal(stop_signal)
        process.send_signal(signal.SIGCONT)
        try:
            process.wait(STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


@contextmanager
def _watchdog(pid: int, stop_signal: signal.Signals) -> Iterator[None]:
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, "watchdog", stop_signal.name.removeprefix("SIG"), str(pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as process:
        try:
            yield
        finally:
            process.kill()
