"""Keeps the routing table at hand, so that checkout does not depend on our API being up."""

import copy
import logging
import math
import threading
import time
from concurrent import futures
from contextlib import suppress

from payments_worker.client.errors import ClientError, Unavailable
from payments_worker.client.wire import Json, Link, Request, running

log = logging.getLogger("payments_worker.client")


class RoutingCache:
    def __init__(self, link: Link, fetch_seconds: float, ttl_seconds: float) -> None:
        self._link, self._fetch_seconds, self._ttl_seconds = link, fetch_seconds, ttl_seconds
        self._choosing = threading.Lock()
        self._refresh_at = -math.inf
        self._refreshed = running()
        self._table: Json | None = None
        self._error: ClientError = Unavailable("the routing table has not been fetched yet")

    async def get(self) -> Json:
        # One caller refreshes. The others wait for it only when there is no copy to give them.
        with self._choosing:
            if is_my_turn := time.monotonic() >= self._refresh_at:
                self._refresh_at = time.monotonic() + self._fetch_seconds + self._ttl_seconds
                self._refreshed = running()
            refreshed = self._refreshed
        if is_my_turn:
            try:
                await self._refresh()
            finally:
                refreshed.set_result(None)
        elif self._table is None:
            with suppress(futures.TimeoutError):
                await self._link.result(refreshed, self._fetch_seconds)
        if self._table is None:
            raise copy.copy(self._error)
        return copy.deepcopy(self._table)

    async def _refresh(self) -> None:
        try:
            self._table = await self._link.call(Request("GET", "/v1/routing", self._fetch_seconds))
        except ClientError as error:
            self._error = error
            log.warning("The routing table could not be refreshed: %s", error)
        # A failure is remembered too, or every checkout would wait for the dead API in turn.
        self._refresh_at = time.monotonic() + self._ttl_seconds
