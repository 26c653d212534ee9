"""Ending a wait for PostgreSQL from our side.

A proxy that goes silent still answers keepalives, and the server's own timeout never reaches us. So each
transaction carries a name, and when one takes long, a new connection asks the server whether it has it.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psycopg2

_LOOK_EVERY_SECONDS = 0.5
_ASK_AFTER_SECONDS = 2
_ASK_EVERY_SECONDS_MAX = 10
# Time for the server's own timeout, which gives the better message, to arrive.
_MARGIN_SECONDS = 2
# A reply that is on its way looks lost too, but not twice.
_DENIALS_MAX = 2

# A server that is stuck writing to us proves nothing either way.
_RUNNING = """SELECT application_name, wait_event IS DISTINCT FROM 'ClientWrite' FROM pg_stat_activity
    WHERE application_name = ANY(%s)"""


@dataclass(slots=True, eq=False)
class Wait:
    name: str | None
    # Our own copy, as libpq may close its descriptor, and the number then go to another file.
    descriptor: int
    seconds: float
    began_at: float
    confirmed_at: float
    ask_at: float
    denials: int = 0
    was_cut: bool = False


class Deadlines:
    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = connect
        self._lock = threading.Lock()
        self._waits: set[Wait] = set()
        self._is_watching = False

    @contextmanager
    def watching(self, connection: Any, seconds: float, name: str | None = None) -> Iterator[Wait]:
        """Cut the connection if the server denies having `name`, or has not confirmed it for `seconds`."""
        now = time.monotonic()
        wait = Wait(name, os.dup(connection.fileno()), seconds, now, now, now + _ASK_AFTER_SECONDS)
        try:
            with self._lock:
                self._waits.add(wait)
                if not self._is_watching:
                    threading.Thread(target=self._watch, name="deadlines", daemon=True).start()
                    self._is_watching = True
            yield wait
        finally:
            with self._lock:
                self._waits.discard(wait)
                os.close(wait.descriptor)

    def _watch(self) -> None:
        asking: threading.Thread | None = None
        while True:
            time.sleep(_LOOK_EVERY_SECONDS)
            with self._lock:
                if not self._waits:
                    self._is_watching = False
                    return
                now = time.monotonic()
                for wait in self._waits:
                    is_overdue = now > wait.confirmed_at + wait.seconds + _MARGIN_SECONDS
                    if is_overdue or wait.denials >= _DENIALS_MAX:
                        _cut(wait)
                slow = [wait for wait in self._waits if wait.name and now >= wait.ask_at]
            if slow and not (asking and asking.is_alive()):
                asking = threading.Thread(target=self._ask, args=(slow,), name="deadlines", daemon=True)
                asking.start()

    def _ask(self, waits: list[Wait]) -> None:
        with suppress(psycopg2.Error), closing(self._connect()) as connection, self.watching(connection, 0):
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(_RUNNING, ([wait.name for wait in waits],))
            running, now = dict(cursor.fetchall()), time.monotonic()
            for wait in waits:
                wait.denials = 0 if wait.name in running else wait.denials + 1
                if running.get(wait.name):
                    wait.confirmed_at = now
                    wait.ask_at = now + min((now - wait.began_at) / 2, _ASK_EVERY_SECONDS_MAX)


def _cut(wait: Wait) -> None:
    wait.was_cut = True
    with suppress(OSError), socket.socket(fileno=os.dup(wait.descriptor)) as stream:
        stream.shutdown(socket.SHUT_RDWR)
