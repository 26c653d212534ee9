"""When Ctrl-C and SIGTERM take effect."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def until_interrupted() -> Iterator[None]:
    """Either raises KeyboardInterrupt, once: a second must not cut the shutdown short."""

    def interrupt(_number: int) -> None:
        for each in _SIGNALS:
            signal.signal(each, lambda *_: None)
        raise KeyboardInterrupt

    with _handled_by(interrupt):
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Either waits for the end of the block: for work that would leak a process, or swallow the signal."""
    received: list[int] = []
    with _handled_by(received.append):
        yield
    if received:
        signal.raise_signal(received[0])


@contextmanager
def _handled_by(handle: Callable[[int], None]) -> Iterator[None]:
    # Only the main thread is ever interrupted.
    signals = _SIGNALS if threading.current_thread() is threading.main_thread() else ()
    previous = {each: signal.signal(each, lambda number, _: handle(number)) for each in signals}
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
