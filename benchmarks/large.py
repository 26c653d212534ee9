"""Pages, commands, the drain and memory, with millions of transactions in the tables.

python -m benchmarks.large [--open N] [--closed N] [--drain N] [--ordered-ids] [--steps pages drain]
"""

import argparse
import re
import time
from datetime import timedelta
from statistics import median

import redis

from payments_worker.services.work import sweep
from tests.support import config

from .drain import LATENCY_SECONDS, WORKERS
from .rig import expect, servers, steady_rate
from .tables import DAY, UNHURRIED, Group, fill

HOUR = timedelta(hours=1)
CLOSED = {"success": 50, "success_b": 20, "declined": 18, "slow_success": 10, "no_record": 2}
FOCUSED = {"focused": 3, "disputed": 1}
# Focused transactions come on top of the due ones.
FOCUSED_SHARE = 0.01


def prepare(rig, due, closed, focused, ordered_ids):
    url = rig.start_provider(LATENCY_SECONDS)
    # The focused ones are van_b's. Paused, they add no work to the drain.
    providers = {
        "van_a": config.provider(url, max_in_flight=400),
        "van_b": config.provider(url, mode="paused"),
    }
    rig.configure(providers=providers, schedule=UNHURRIED)
    groups = Group(closed, CLOSED, 28 * DAY), Group(focused, FOCUSED, HOUR), Group(due, {"due": 1}, HOUR)
    fill(rig, *groups, ordered_ids=ordered_ids)


def addresses(rig):
    """Each with a text that its answer must hold. None stands for a list that must be empty."""
    middle = rig.count("events") // 2
    (known,) = rig.sql(
        """SELECT id, order_id, provider_reference, merchant_id FROM payments_worker.transactions
        WHERE state = 'SUCCESS' AND reported_at > now() - interval '14 days' ORDER BY reported_at LIMIT 1"""
    )
    ((case,),) = rig.sql("SELECT reason FROM payments_worker.cases WHERE closed_at IS NULL LIMIT 1")
    name, *references, merchant = known
    found = (
        *("", "state=open", "state=SUCCESS", "state=FAILED", "state=TIMEOUT", "provider=van_a"),
        *("provider=van_b", "provider=van_b&state=open", f"merchant={merchant}", "since=2h", "until=14d"),
        f"merchant={merchant}&state=SUCCESS",
    )
    not_found = (
        *("q=nothing", "merchant=nobody", "state=REVERSED", "state=PENDING"),
        *("provider=van_b&state=FAILED", "state=open&until=14d"),
    )
    return {
        **{f"/console/?period={each}": "van_a" for each in ("1h", "24h", "3d")},
        **{f"/console/search?q={each}": name for each in (name, *references)},
        **{f"/console/search?{each}": "-1S" for each in found},
        **{f"/console/search?{each}": None for each in not_found},
        f"/console/payment?id={name}": name,
        "/console/focused": "-1S",
        "/console/focused?provider=van_a": None,
        "/console/cases": "-1S",
        f"/console/cases?case={case}": "-1S",
        "/console/cases?case=late_success": None,
        "/console/settlement": "Settlement",
        "/console/providers": "van_b",
        "/console/provider?name=van_a": "van_a",
        "/metrics": "van_a",
        "/v1/cases": case,
        "/v1/events": "-1S",
        f"/v1/events?after={middle}": "-1S",
        f"/v1/transactions/{name}": "SUCCESS",
    }, name


def time_pages(rig):
    rig.start("api")
    login = f"{rig.url}/console/login"
    (csrf,) = re.findall(r'name="csrf" value="(\w+)"', rig.http.get(login).text)
    rig.http.post(login, data={"csrf": csrf, "token": config.OPERATOR}, allow_redirects=False)
    wanted, name = addresses(rig)
    print("milliseconds: the first time, and the median of three more")
    for path, text in wanted.items():
        took = []
        for _ in range(4):
            began = time.monotonic()
            reply = rig.http.get(rig.url + path, headers=config.bearer(config.OPERATOR), timeout=300)
            took.append((time.monotonic() - began) * 1000)
        is_right = reply.ok and "/login" not in reply.url and ((text or "-1S") in reply.text) == bool(text)
        fault = "" if is_right else f"  WRONG ANSWER (HTTP {reply.status_code})"
        print(f"{took[0]:7.0f} {median(took[1:]):7.0f}  {path}{fault}", flush=True)
        yield is_right
    rig.kill("api")
    for arguments, text in (
        (["status"], "van_a"),
        (["list"], "-1S"),
        (["list", "--state", "open"], "-1S"),
        (["list", "--queue", "focused"], "-1S"),
        (["list", "--case", "amount_mismatch"], "-1S"),
        (["show", name], name),
        (["cases"], "van_b"),
    ):
        output, seconds, megabytes = rig.command(*arguments)
        fault = "" if text in output else "  WRONG ANSWER"
        print(f"{seconds * 1000:7.0f} {megabytes:4.0f} MB  payments-worker {' '.join(arguments)}{fault}")
        yield text in output
    with rig.core() as core:
        began = time.monotonic()
        counts = sweep.sweep(core)
        print(f"{(time.monotonic() - began) * 1000:7.0f} {'':7}  one sweep: {counts}", flush=True)
        yield counts["woken"] > 0


def drain(rig, count):
    """Gives payments a second, and each worker's megabytes at the start, the middle and the end."""
    successes, focused = "transactions WHERE state = 'SUCCESS'", "transactions WHERE focused"
    before, memory = (rig.count(successes), rig.count(focused)), []
    progress = "SELECT last_value FROM payments_worker.events_position_seq"
    with rig.counter() as counter:
        already = counter(progress)
        rig.start(*WORKERS, "beat")

        def done():
            number = counter(progress) - already
            while len(memory) < 3 and number >= count * (0.1, 0.5, 1)[len(memory)]:
                memory.append([rig.megabytes(each) for each in WORKERS])
            return number

        rate = steady_rate(done, count)
        # A position is drawn before its event is committed.
        time.sleep(1)
    for name in (*WORKERS, "beat"):
        rig.kill(name)
    expect(min(rig.count(successes) - before[0], count), count, "successes")
    expect(rig.count(focused), before[1], "focused")
    return rate, memory


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--open", type=int, default=1_000_000)
    parser.add_argument("--closed", type=int, default=5_000_000)
    parser.add_argument("--drain", type=int, default=150_000, help="how many of the open ones to drain")
    parser.add_argument("--ordered-ids", action="store_true", help="ids that grow with time")
    parser.add_argument("--steps", nargs="+", choices=["pages", "drain"], default=["pages", "drain"])
    options = parser.parse_args()
    count, wrong = min(options.drain, options.open), 0
    with servers() as bench:
        with bench.rig() as rig:
            began = time.monotonic()
            focused = max(4, int(options.open * FOCUSED_SHARE))
            prepare(rig, options.open, options.closed, focused, options.ordered_ids)
            ((size,),) = rig.sql("SELECT pg_size_pretty(pg_database_size(current_database()))")
            print(
                f"{rig.count('payments'):,} payments, {size}, in {time.monotonic() - began:.0f} s", flush=True
            )
            if "pages" in options.steps:
                wrong = list(time_pages(rig)).count(False)
            if "drain" in options.steps:
                large, memory = drain(rig, count)
                for name, sizes in zip(WORKERS, zip(*memory, strict=True), strict=True):
                    print(f"{name} at the start, middle and end: {', '.join(f'{mb:.0f}' for mb in sizes)} MB")
                with redis.Redis.from_url(rig.redis_url) as client:
                    print(f"Redis at its peak: {client.info('memory')['used_memory_peak'] / 1e6:.1f} MB")
                print(f"drain, large tables: {large:.0f} a second", flush=True)
        if "drain" in options.steps:
            with bench.rig() as rig:
                prepare(rig, count, 0, 0, options.ordered_ids)
                small, _ = drain(rig, count)
            print(f"drain, only those {count:,}: {small:.0f} a second; large is {large / small:.0%} of it")
    expect(wrong, 0, "wrong answers")


if __name__ == "__main__":
    main()
