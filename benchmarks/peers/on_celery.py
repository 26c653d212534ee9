"""The obvious design: one task and one lock for each inquiry."""

import os

from celery import Celery

from . import blocking_job, job

# The fastest of those tried; set these to try others.
POOL = os.environ.get("CELERY_POOL", "threads")
CONCURRENCY = os.environ.get("CELERY_CONCURRENCY", "50")

app = Celery(broker=job.REDIS_URL)
app.conf.update(task_acks_late=True, task_ignore_result=True)
inquire = app.task(blocking_job.inquire, name="inquire")


def load(ids):
    with app.producer_or_acquire() as producer:
        for each in ids:
            inquire.apply_async((each,), producer=producer)


def work():
    options = ["--without-gossip", "--without-mingle", "--without-heartbeat", "-l", "warning"]
    app.worker_main(["worker", "-P", POOL, "-c", CONCURRENCY, "-n", str(os.getpid()), *options])
