"""Running an episode in a database of its own, and judging it."""

import logging
import uuid
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from inspect import getmembers, isfunction

import redis
import structlog

from payments_worker.launcher.embedded import Postgres, Redis, scratch_directory

from ..support.servers import execute
from . import amounts, clauses, invariants, needless, overall
from .episode import Episode
from .record import Excused, read_records
from .sorts import MIXES
from .story import OPERATIONS


def _checks(*modules):
    """Each public function is a check, and its name is the promise."""
    return {
        name.replace("_", " "): check
        for module in modules
        for name, check in getmembers(module, isfunction)
        if check.__module__ == module.__name__ and not name.startswith("_")
    }


PROMISES, OVERALL = _checks(invariants, amounts, needless, clauses), _checks(overall)
# What is still stored, and could not be sent whatever happened next.
_KEPT_TOO_LONG = """SELECT t.id FROM payments_worker.transactions t
    JOIN payments_worker.payments p ON p.id = t.payment_id
    WHERE (sealed_request IS NOT NULL OR sealed_alternates IS NOT NULL) AND t.state <> 'PENDING'
        AND renew_at IS NULL AND intent IS NULL
        AND (closed_at IS NOT NULL OR cancelled_at IS NOT NULL)"""


@dataclass
class Result:
    seed: int
    counts: Counter
    # Each is the promise, the payment or transaction, and a detail.
    violations: list
    # The whole record of the first payment that broke each promise.
    examples: dict
    # Of every line of history, event and case.
    digest: str

    def explain(self):
        lines = []
        for promise, count in Counter(each[0] for each in self.violations).items():
            _, subject, detail = next(each for each in self.violations if each[0] == promise)
            lines += [f"BROKEN {count} times: {promise}: {subject} {detail}", self.examples.get(promise, "")]
        return "\n".join(lines)


def simulate(postgres, redis_url, seed, payments, mix="harsh"):
    name = f"simulation_{uuid.uuid4().hex}"
    execute(postgres.url, f"CREATE DATABASE {name}")
    with redis.Redis.from_url(redis_url) as client:
        client.flushall()
    try:
        with _logged_errors() as errors:
            episode = Episode(postgres.url_of(name), redis_url, seed, payments, MIXES[mix])
            try:
                episode.violations = errors
                episode.run(_look_for_kept_requests)
                return _judge(episode)
            finally:
                episode.core.close()
    finally:
        execute(postgres.url, f"DROP DATABASE {name} WITH (FORCE)")


def in_parallel(job, items, processes):
    """Gives `job(servers, item)` for each item, in no order. Each process has servers of its own."""
    shares = [items[first::processes] for first in range(min(processes, len(items)))]
    with ProcessPoolExecutor(len(shares)) as pool:
        return [result for results in pool.map(partial(_do_share, job), shares) for result in results]


def _do_share(job, items):
    # Autovacuum comes at a time of its own, and changes plans and so the order of rows. No seed replays that.
    with (
        scratch_directory() as folder,
        Postgres(folder, durable=False, autovacuum="off") as postgres,
        Redis(folder) as cache,
    ):
        return [job((postgres, cache.url), item) for item in items]


def _look_for_kept_requests(episode):
    if episode.counts["ticks"] % 20 == 0:
        for (transaction_id,) in episode.query(_KEPT_TOO_LONG):
            episode.violate("no request is kept once nothing can be sent", transaction_id)


def _judge(episode):
    counts, digest, examples, records = episode.counts, sha256(), {}, read_records(episode)
    earlier = {subject.partition(":")[0]: promise for promise, subject, _ in reversed(episode.violations)}
    for record in records:
        digest.update(repr((record.history, record.events, record.cases)).encode())
        broken = [earlier[record.story.id]] if record.story.id in earlier else []
        for promise, check in PROMISES.items():
            for detail in check(record):
                if isinstance(detail, Excused):
                    counts[f"excused: {detail.cause}"] += 1
                else:
                    episode.violate(promise, record.story.id, detail)
                    broken.append(promise)
        examples |= {promise: str(record) for promise in broken if promise not in examples}
        counts.update(f"transactions {each.state}" for each in record.transactions)
        counts.update(f"{each.origin}s" for each in record.transactions if each.previous_transaction_id)
        counts.update(f"{each.kind}s" for each in record.transactions if each.kind in OPERATIONS)
        counts.update(f"told {each.type}" for each in record.events if not each.type.startswith("payment."))
        counts.update(f"open cases: {each.reason}" for each in record.cases if each.is_open)
        counts.update({"events": len(record.events), "payments with an open case": bool(record.open_cases())})
    counts["payments"] = len(episode.stories)
    for promise, check in OVERALL.items():
        for detail in check(episode, records):
            episode.violate(promise, "", detail)
    return Result(episode.seed, counts, episode.violations, examples, digest.hexdigest())


@contextmanager
def _logged_errors():
    """The write path logs a decision that raised, and goes on. Here that is a failure."""
    errors, before = [], structlog.get_config()

    def keep(_logger, _method, entry):
        subject = entry.get("transaction_id") or ""
        errors.append(("no error is logged", subject, f"{entry['event']}: {entry.get('exc_info')!r}"))
        raise structlog.DropEvent

    structlog.configure(
        processors=[keep],
        wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR),
        cache_logger_on_first_use=False,
    )
    try:
        yield errors
    finally:
        structlog.configure(**before)
