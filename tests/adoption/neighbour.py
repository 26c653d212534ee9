"""A gateway's own Celery app, with Celery's default names for everything."""

import os

import redis
from celery import Celery

app = Celery("gateway", broker=os.environ["REDIS_URL"])
# So short that it would take back any of our countdowns that it could see.
app.conf.broker_transport_options = {"visibility_timeout": 1}


@app.task(name="gateway.send_receipt")
def send_receipt(order_id):
    redis.Redis.from_url(os.environ["REDIS_URL"]).sadd("receipts", order_id)
