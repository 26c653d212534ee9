"""Holds a transaction's Redis lock for the gateway, without letting a sick Redis hold up checkout."""

import logging
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TYPE_CHECKING

from payments_worker.client.errors import TransactionBusy

if TYPE_CHECKING:
    from redis import Redis

REDIS_WAIT_SECONDS = 0.5

log = logging.getLogger("payments_worker.client")


@contextmanager
def transaction_lock(redis: "Redis", transaction_id: str, expire_seconds: int) -> Iterator[None]:
    """Run the block under the lock. If Redis does not answer, warn and run it anyway: the lock is a
    courtesy, and payments-worker guards its records in PostgreSQL."""
    import redis_lock

    if expire_seconds < 1:
        raise ValueError("lock_seconds must be 1 or more, or a crash would leave the lock held for ever")
    lock = redis_lock.Lock(redis, "txn:" + transaction_id, expire=expire_seconds)
    acquired: Future[bool] = Future()
    finished = threading.Event()

    def hold() -> None:
        try:
            acquired.set_result(lock.acquire(blocking=False))
        except Exception as error:
            acquired.set_exception(error)
            return
        if acquired.result():
            finished.wait()
            try:
                lock.release()
            except Exception as error:
                log.warning("The lock on %r expired or could not be released: %r", transaction_id, error)

    # The gateway's Redis client has timeouts and retries of its own, so it runs on a thread that we
    # can stop waiting for. That thread also frees a lock that was granted after we gave up.
    holder = threading.Thread(target=hold, name="payments-worker-lock", daemon=True)
    holder.start()
    try:
        if _is_taken(acquired, transaction_id):
            raise TransactionBusy(
                f"transaction {transaction_id!r} is locked by another process, which may be sending it"
            )
        yield
    finally:
        finished.set()
        if acquired.done():
            holder.join(REDIS_WAIT_SECONDS)


def _is_taken(acquired: Future[bool], transaction_id: str) -> bool:
    try:
        return not acquired.result(REDIS_WAIT_SECONDS)
    except Exception as error:
        log.warning("Redis gave no lock on %r, so it is sent without one: %r", transaction_id, error)
        return False
