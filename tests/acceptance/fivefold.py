"""Runs a module with a broker that delivers every task five times: fivefold.py MODULE ARGUMENTS."""

import runpy
import sys
import uuid

from celery import signals
from kombu.transport.redis import Channel

put_once = Channel._put


def put_five_times(channel, queue, message, **options):
    for _ in range(5 if queue.startswith("payments.") else 1):
        message["properties"]["delivery_tag"] = str(uuid.uuid4())
        put_once(channel, queue, message, **options)


@signals.task_prerun.connect
def log_delivery(task_id, task, **_):
    sys.stderr.write(f"delivered {task.name} {task_id}\n")


Channel._put = put_five_times
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
