"""Group commit: requests that arrive while one write is under way share the next."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_BATCH_MAX = 500


class Batcher(Generic[Item, Result]):
    def __init__(self, handle: Callable[[list[Item]], Sequence[Result]]) -> None:
        self._handle = handle
        self._waiting: SimpleQueue[tuple[Item, Future[Result]]] = SimpleQueue()
        threading.Thread(target=self._run, name="batcher", daemon=True).start()

    def submit(self, item: Item) -> Future[Result]:
        future: Future[Result] = Future()
        self._waiting.put((item, future))
        return future

    def _run(self) -> None:
        while True:
            batch = [self._waiting.get()]
            while len(batch) < _BATCH_MAX and not self._waiting.empty():
                batch.append(self._waiting.get())
            if batch := [(item, future) for item, future in batch if future.set_running_or_notify_cancel()]:
                self._settle(batch)

    def _settle(self, batch: list[tuple[Item, Future[Result]]]) -> None:
        try:
            results = self._handle([item for item, _ in batch])
        except Exception as error:
            for _, future in batch:
                future.set_exception(error)
        else:
            for (_, future), result in zip(batch, results, strict=True):
                future.set_result(result)
