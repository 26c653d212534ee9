"""The job on threads: requests, psycopg2 and python-redis-lock."""

import re
import threading

import redis
import redis_lock
import requests
import sqlalchemy

from . import job

_WRITE = re.sub(r"\$(\d)", r"%(\1)s", job.WRITE)
_local = threading.local()
_url = job.DATABASE_URL.replace("postgresql://", "postgresql+psycopg2://")
engine = sqlalchemy.create_engine(_url, isolation_level="AUTOCOMMIT", pool_size=20, max_overflow=0)
client = redis.Redis.from_url(job.REDIS_URL, max_connections=1000)


def inquire(transaction_id):
    if not hasattr(_local, "http"):
        _local.http = requests.Session()
        _local.http.trust_env = False
    answer = _local.http.get(f"{job.PROVIDER_URL}/transactions/{transaction_id}", timeout=20).json()
    with redis_lock.Lock(client, f"txn:{transaction_id}", expire=30), engine.connect() as connection:
        connection.exec_driver_sql(_WRITE, dict(zip("12345", job.write_arguments(answer), strict=True)))
