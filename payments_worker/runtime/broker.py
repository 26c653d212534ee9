"""The Celery app's settings. They let us share a Redis with the gateway's own Celery app."""

import os

from celery import Celery
from kombu import Exchange, Queue

from ..domain import model
from ..settings import Settings
from .redis_link import KEY_PREFIX, TIMEOUT_SECONDS
from .wakeups import COUNTDOWN_MAX_SECONDS

_REDIS_OPTIONS = {
    # Shorter, and a countdown would be delivered again while a worker still held it.
    "visibility_timeout": 2 * COUNTDOWN_MAX_SECONDS,
    # Apps that share these keys restore each other's messages on their own timeouts. Queue names get no
    # prefix, so that the gateway's app can publish to payments.intake.
    "unacked_key": f"{KEY_PREFIX}unacked",
    "unacked_index_key": f"{KEY_PREFIX}unacked_index",
    "unacked_mutex_key": f"{KEY_PREFIX}unacked_mutex",
    "socket_timeout": 5,
    "socket_connect_timeout": 2,
}
# Without confirms, a task that retries could be acknowledged though its new message never arrived.
_AMQP_OPTIONS = {"confirm_publish": True}
# RabbitMQ 4 counts waiting countdowns against a fixed prefetch limit. A provider can have one for each
# coming second, and they must not keep out the messages that are due now. The limit has 16 bits.
_AMQP_PREFETCH_PER_THREAD = 64


def create_app(settings: Settings, *, publish_only: bool = False) -> Celery:
    # Celery prefers these to its configuration. If they are set, it is for the gateway's own app.
    for name in ("BROKER_URL", "BROKER_READ_URL", "BROKER_WRITE_URL", "RESULT_BACKEND"):
        os.environ.pop(f"CELERY_{name}", None)
    url = settings.url("broker_url")
    is_redis = url.startswith(("redis", "sentinel"))
    options: dict[str, object] = dict(_REDIS_OPTIONS if is_redis else _AMQP_OPTIONS)
    if publish_only:
        options |= {"max_retries": 0} | ({"socket_timeout": TIMEOUT_SECONDS} if is_redis else {})
    app = Celery("payments_worker", set_as_current=not publish_only)
    app.conf.update(
        broker_url=url,
        broker_transport_options=options,
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        control_exchange="payments_worker",
        control_queue_exclusive=not is_redis,
        event_exchange="payments_worker.flower",
        event_queue_prefix="payments_worker.flower",
        event_queue_exclusive=not is_redis,
        task_queues=[Queue(each.value, Exchange(each.value), routing_key=each.value) for each in model.Queue],
        task_default_queue=model.Queue.MAINTENANCE.value,
        task_routes={"payments_worker.report_timeout": {"queue": model.Queue.INTAKE.value}},
        task_ignore_result=True,
        worker_pool="threads",
        worker_consumer=f"{__package__}.consumer:ReconnectingConsumer",
        # A thread to drain each lane and one to take over from it, with room left for short tasks.
        worker_concurrency=4 * len(settings.providers) + 32,
        worker_send_task_events=True,
        worker_redirect_stdouts=False,
        beat_scheduler="celery.beat:Scheduler",
    )
    if not is_redis:
        app.conf.worker_prefetch_multiplier = _AMQP_PREFETCH_PER_THREAD
    return app
