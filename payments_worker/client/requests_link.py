"""Calls to the API that block, through requests."""

import os
import threading
from concurrent import futures

import requests

from payments_worker.client.wire import Address, Json, Request, T, read_reply, too_slow, unreachable


class RequestsLink:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._sessions: dict[int, requests.Session] = {}

    async def call(self, request: Request) -> Json:
        reply: futures.Future[Json] = futures.Future()

        def send() -> None:
            try:
                reply.set_result(self.send(request))
            except Exception as error:
                reply.set_exception(error)

        # requests has no total deadline: a slow resolver or a dripping reply would hold the caller.
        threading.Thread(target=send, name="payments-worker-call", daemon=True).start()
        try:
            return reply.result(request.seconds)
        except futures.TimeoutError:
            raise too_slow(request) from None

    async def result(self, future: futures.Future[T], seconds: float) -> T:
        return future.result(seconds)

    async def close(self) -> None:
        self._session().close()

    def send(self, request: Request) -> Json:
        """On the caller's own thread, where the request's seconds bound only each silence."""
        try:
            response = self._try(request, request.tries)
        except requests.Timeout as error:
            raise too_slow(request) from error
        except requests.RequestException as error:
            raise unreachable(error) from error
        return read_reply(response.status_code, response.content)

    def _try(self, request: Request, tries: int) -> requests.Response:
        try:
            return self._session().request(
                request.method,
                self._address.url + request.path,
                data=request.body,
                headers=request.headers,
                timeout=request.seconds,
                allow_redirects=False,
            )
        except requests.ConnectionError:
            if tries == 1:
                raise
        return self._try(request, tries - 1)

    def _session(self) -> requests.Session:
        # A forked web worker that shared its parent's sockets would read another process's replies.
        pid = os.getpid()
        if pid not in self._sessions:
            session = requests.Session()
            # As `auth`, because a netrc entry replaces a plain Authorization header.
            session.auth = self._authorize
            self._sessions[pid] = session
        return self._sessions[pid]

    def _authorize(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers.update(self._address.headers)
        return request
