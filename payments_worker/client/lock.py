"""Holds a transaction's Redis lock for the gateway, without letting a sick Redis hold up checkout."""

import inspect
import logging
import threading
from concurrent import futures
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from payments_worker.client.errors import TransactionBusy
from payments_worker.client.wire import Link, running

if TYPE_CHECKING:
    from redis import Redis

REDIS_WAIT_SECONDS = 0.5

log = logging.getLogger("payments_worker.client")


class TransactionLock:
    """If Redis does not answer, we warn and go on: the lock is a courtesy, and payments-worker guards
    its records in PostgreSQL."""

    def __init__(self, link: Link, redis: "Redis", expire_seconds: int) -> None:
        import redis_lock

        if expire_seconds < 1:
            raise ValueError("lock_seconds must be 1 or more, or a crash would leave the lock held for ever")
        if inspect.iscoroutinefunction(redis.execute_command):
            raise TypeError("redis must be a redis.Redis, also under asyncio: it is used from a thread")
        self._link = link
        self._new_lock = partial(redis_lock.Lock, redis, expire=expire_seconds)
        self._acquired, self._released = running(), running()
        self._finished = threading.Event()

    async def acquire(self, transaction_id: str) -> None:
        # The gateway's Redis client has timeouts and retries of its own, so it runs on a thread that we
        # can stop waiting for. That thread also frees a lock that was granted after we gave up.
        threading.Thread(
            target=self._hold, args=(transaction_id,), name="payments-worker-lock", daemon=True
        ).start()
        try:
            is_taken = not await self._link.result(self._acquired, REDIS_WAIT_SECONDS)
        except Exception as error:
            log.warning("Redis gave no lock on %r, so it is sent without one: %r", transaction_id, error)
            return
        except BaseException:
            self.let_go()
            raise
        if is_taken:
            raise TransactionBusy(
                f"transaction {transaction_id!r} is locked by another process, which may be sending it"
            )

    def let_go(self) -> None:
        self._finished.set()

    async def released(self) -> None:
        if self._acquired.done():
            with suppress(futures.TimeoutError):
                await self._link.result(self._released, REDIS_WAIT_SECONDS)

    def _hold(self, transaction_id: str) -> None:
        try:
            lock = self._new_lock("txn:" + transaction_id)
            self._acquired.set_result(lock.acquire(blocking=False))
            if self._acquired.result():
                self._finished.wait()
                lock.release()
        except Exception as error:
            if self._acquired.done():
                log.warning("The lock on %r expired or could not be released: %r", transaction_id, error)
            else:
                self._acquired.set_exception(error)
        self._released.set_result(None)
