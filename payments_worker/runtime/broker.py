"""The Celery app's settings. They let us share a Redis with the gateway's own Celery app."""

import os
from typing import Any
from urllib.parse import urlsplit

from celery import Celery
from kombu import Exchange, Queue

from ..domain import model
from ..settings import Settings
from ..settings.servers import REDIS_SCHEMES, RedisAddress, split_tls
from .redis_link import KEY_PREFIX, TIMEOUT_SECONDS, sentinel_options
from .wakeups import COUNTDOWN_MAX_SECONDS

_REDIS_OPTIONS = {
    # Shorter, and a countdown would be delivered again while a worker still held it.
    "visibility_timeout": 2 * COUNTDOWN_MAX_SECONDS,
    # Apps that share these keys restore each other's messages on their own timeouts. Queue names get no
    # prefix, so that the gateway's app can publish to payments.intake.
    "unacked_key": f"{KEY_PREFIX}unacked",
    "unacked_index_key": f"{KEY_PREFIX}unacked_index",
    "unacked_mutex_key": f"{KEY_PREFIX}unacked_mutex",
    "socket_timeout": 2,
    "socket_connect_timeout": 2,
    # How long a worker waits on a connection that has gone silent, at most twice over.
    "health_check_interval": 2,
}
# Without confirms, a task that retries could be acknowledged though its new message never arrived.
# Without timeouts, a silent connection would hold the wait for a confirm for good.
_AMQP_OPTIONS = {"confirm_publish": True, "read_timeout": 5, "write_timeout": 5}
_AMQP_HEARTBEAT_SECONDS = 10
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
    if url.partition("://")[0] in REDIS_SCHEMES:
        address = RedisAddress.read(url)
        url, tls = _redis_url(address), address.tls
        if address.sentinels:
            options["master_name"] = address.sentinels.master_name
            options["sentinel_kwargs"] = sentinel_options(address)
    else:
        url, tls = _amqp_url_and_tls(url)
    if publish_only:
        options |= {"max_retries": 0} | ({"socket_timeout": TIMEOUT_SECONDS} if is_redis else {})
    app = Celery("payments_worker", set_as_current=not publish_only)
    app.conf.update(
        broker_url=url,
        broker_use_ssl=tls or False,
        broker_transport_options=options,
        # To Celery, the refusals of a Redis that has become a replica, or is full, are channel errors.
        broker_channel_error_retry=True,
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
        # A task to wait on each lane and one to relieve it, with room left for short tasks.
        worker_concurrency=4 * len(settings.providers) + 32,
        worker_send_task_events=True,
        worker_redirect_stdouts=False,
        beat_scheduler="celery.beat:Scheduler",
    )
    if not is_redis:
        app.conf.broker_heartbeat = _AMQP_HEARTBEAT_SECONDS
        app.conf.worker_prefetch_multiplier = _AMQP_PREFETCH_PER_THREAD
    return app


def _redis_url(address: RedisAddress) -> str:
    """Celery takes one whole address for each sentinel."""
    if address.sentinels is None:
        return address.url
    master = urlsplit(address.url)
    hosts = (
        f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in address.sentinels.hosts
    )
    return ";".join(f"sentinel://{master.netloc}{host}{master.path}" for host in hosts)


def _amqp_url_and_tls(url: str) -> tuple[str, dict[str, Any]]:
    url, options = split_tls(url)
    tls = {name.removeprefix("ssl_"): value for name, value in options.items()}
    if tls.pop("check_hostname", False):
        tls["server_hostname"] = urlsplit(url).hostname
    return url, tls
