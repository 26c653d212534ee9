"""Keeps the routing table at hand, so that checkout does not depend on our API being up."""

import copy
import logging
import math
import threading
import time
from collections.abc import Callable

from payments_worker.client.errors import ClientError, Unavailable
from payments_worker.client.http import Json

log = logging.getLogger("payments_worker.client")


class RoutingCache:
    def __init__(self, fetch: Callable[[], Json], ttl_seconds: float) -> None:
        self._fetch = fetch
        self._ttl_seconds = ttl_seconds
        self._refreshing = threading.Lock()
        self._refresh_at = -math.inf
        self._table: Json | None = None
        self._error: ClientError = Unavailable("the routing table has not been fetched yet")

    def get(self) -> Json:
        # One thread refreshes. The others wait for it only when there is no copy to give them.
        if self._refreshing.acquire(blocking=self._table is None):
            try:
                if time.monotonic() >= self._refresh_at:
                    self._refresh()
            finally:
                self._refreshing.release()
        if self._table is None:
            raise copy.copy(self._error)
        return copy.deepcopy(self._table)

    def _refresh(self) -> None:
        try:
            self._table = self._fetch()
        except ClientError as error:
            self._error = error
            log.warning("The routing table could not be refreshed: %s", error)
        # A failure is remembered too, or every checkout would wait for the dead API in turn.
        self._refresh_at = time.monotonic() + self._ttl_seconds
