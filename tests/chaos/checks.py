"""How long work takes to resume, and whether everything came out right."""

import json
import time
from collections import Counter, defaultdict
from contextlib import suppress

from payments_worker.demo.audit import audit
from payments_worker.demo.results import gather
from tests.support.waiting import wait_for

from .cluster import CONNECT_SECONDS, READ_SECONDS, SWEEP_SECONDS

CALL_DEADLINE_SECONDS = CONNECT_SECONDS + READ_SECONDS
PATIENCE_SECONDS = 90

# A call that moves money is under way, or its worker has died and its deadline is still to come.
_BUSY = "CAST(intent->>'until' AS timestamptz) > now()"
_OWED = f"""payments_worker.work JOIN payments_worker.transactions ON id = transaction_id
    WHERE (due_at <= now() OR work.review_at <= now() OR {_BUSY})"""
_OWED_CALLS = f"SELECT id, focused OR origin = 'compensation' FROM {_OWED}"
_IDLE_SINCE = f"""SELECT id FROM {_OWED} AND NOT EXISTS (SELECT FROM payments_worker.history
    WHERE (payment_id, transaction_id) = (work.payment_id, work.transaction_id) AND at > '{{}}')"""
# An inquiry enters the history when it ends, but the work had resumed when it began.
_FIRST_MOVES = """SELECT transaction_id, min(at - coalesce(duration_ms, 0) * interval '1 millisecond')
    FROM payments_worker.history WHERE at > '{}' GROUP BY 1"""
_OLDEST_OWED = (
    f"SELECT work::text, inquiring, sending, reversing, intent FROM {_OWED} ORDER BY work.reported_at LIMIT 3"
)
_OWED_EVENTS = "SELECT payment_id, next_sequence FROM payments_worker.deliveries"
_UNFINISHED = """SELECT
    (SELECT count(*) FROM payments_worker.work WHERE coalesce(due_at, held_since) IS NOT NULL)
    + (SELECT count(*) FROM payments_worker.deliveries)"""


def time_to_resume(cluster):
    """Times each thing that is owed now until it moves on: due and unfinished calls, events, and the sweep.

    Gives the seconds and the limit of the one that came closest to its limit, or passed it by most.
    """
    began, ((since,),) = time.monotonic(), cluster.sql("SELECT now()")
    limits = {(name,): _limit(doubled) for name, doubled in cluster.sql(_OWED_CALLS)}
    limits |= dict.fromkeys([*cluster.sql(_OWED_EVENTS), "sweep"], _limit(doubled=False))
    waiting, seconds = set(limits), {}

    def has_resumed():
        idle = cluster.sql(_IDLE_SINCE.format(since)) + cluster.sql(_OWED_EVENTS)
        idle += ["sweep"] if cluster.swept_at()[0][0] <= since else []
        seconds.update(dict.fromkeys(waiting, time.monotonic() - began))
        waiting.intersection_update(idle)
        return not waiting

    with suppress(AssertionError):
        wait_for(has_resumed, 3 * _limit(doubled=True))
    if waiting:
        print(f"Still waiting: {list(waiting)[:5]}", *cluster.sql(_OLDEST_OWED), sep="\n  ")
    for name, at in cluster.sql(_FIRST_MOVES.format(since)):
        if (name,) in seconds:
            seconds[name,] = min(seconds[name,], (at - since).total_seconds())
    worst = max(limits, key=lambda owed: seconds[owed] - limits[owed])
    return seconds[worst], limits[worst]


def _limit(doubled):
    return CALL_DEADLINE_SECONDS * (2 if doubled else 1) + SWEEP_SECONDS


def judge(cluster, gateway):
    """Gives the results, and what is wrong with them. A lost report gets a 404, which raises."""
    with suppress(AssertionError):
        wait_for(
            lambda: (
                cluster.sql(_UNFINISHED) == [(0,)]
                and audit(gateway.books().values(), cluster.providers).is_clean
            ),
            PATIENCE_SECONDS,
        )
    results = gather(gateway, cluster.providers)
    problems = [
        f"{each.transaction_id}: recorded {each.recorded}, ledger {each.ledger}"
        for each in results.audit.differences
    ]
    problems += [f"{payment_id} is paid twice" for payment_id in results.audit.double_charges]
    if not (results.resent and results.compensated and results.duplicates_reversed):
        problems.append("the load had no resend, no compensation or no reversal")
    return results, problems + list(_event_problems(cluster))


def _event_problems(cluster):
    feed, pushed = cluster.events(), cluster.endpoint.events()
    if unmatched := {each["id"] for each in feed} ^ {each["id"] for each in pushed}:
        yield f"{len(unmatched)} events are only in the feed, or were only pushed"
    sequences = defaultdict(list)
    for event in pushed:
        sequences[event["data"]["payment_id"]].append(event["sequence"])
    for payment_id, numbers in sequences.items():
        if numbers != list(range(1, len(numbers) + 1)):
            yield f"{payment_id}'s events came as {numbers}"
    told = Counter(each["data"]["transaction_id"] for each in feed if each["type"] == "transaction.succeeded")
    yield from (
        f"{name} was announced as succeeded {times} times" for name, times in told.items() if times > 1
    )


def open_cases(cluster):
    return Counter(
        dict(
            cluster.sql(
                "SELECT reason, count(*) FROM payments_worker.cases WHERE closed_at IS NULL GROUP BY 1"
            )
        )
    )


def logged_errors(cluster):
    lines = (line for log in cluster.directory.glob("*.log") for line in log.read_text().splitlines())
    entries = (
        json.loads(line) for line in lines if '"level":"error"' in line or '"level":"critical"' in line
    )
    return Counter(entry.get("error") or entry["event"][:60].strip() for entry in entries)
