"""What every task has in common."""

from collections.abc import Callable
from datetime import timedelta
from functools import wraps
from typing import Any

import structlog

from payments_worker.celery import app
from payments_worker.store.database import DatabaseUnavailable

log = structlog.get_logger()

Function = Callable[..., Any]


def _task(function: Function, **options: Any) -> Any:
    # Flower searches a task's result, which Celery would otherwise cut at 1,024 characters.
    name = f"payments_worker.{function.__name__}"
    return app.task(name=name, resultrepr_maxsize=20_000, **options)(function)


def request(function: Function) -> Any:
    """The message is the only copy of what was asked, so it is kept until PostgreSQL has it."""
    return _task(
        function,
        acks_late=True,
        autoretry_for=(DatabaseUnavailable,),
        max_retries=None,
        retry_backoff=True,
        retry_backoff_max=30,
    )


def wakeup(function: Function, **options: Any) -> Any:
    """The work is in PostgreSQL and the sweep will ask again, so a failure needs no retry."""

    @wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except DatabaseUnavailable as error:
            log.warning("task.postponed", task=function.__name__, cause=str(error))
            return {"postponed": str(error)}

    return _task(run, **options)


def housekeeping(function: Function) -> Any:
    """Runs all day, so it is kept out of Flower's task list."""
    return wakeup(function, send_events=False)


def every(interval: timedelta, task: Any) -> None:
    app.conf.beat_schedule[task.name] = {"task": task.name, "schedule": interval}
