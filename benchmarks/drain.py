"""Drain a backlog with the product and with each peer, in one run, and print the ratios.

python -m benchmarks.drain [--payments N] [--rounds N] [--only NAME ...]
"""

import argparse
import sys
from statistics import median

from tests.support import config
from tests.support.waiting import wait_for

from .peers import job
from .rig import cpu_seconds, servers, steady_rate, transaction_ids

LATENCY_SECONDS = 0.05
WORKERS = ("worker-1", "worker-2")
# What part of the backlog each drains. The slow ones get less of it, or a run would take an hour.
PLAIN = {"payments-worker": 1, "pgqueuer": 1, "procrastinate": 0.15, "celery": 0.15, "dbos": 0.1}
MIXED = {"payments-worker": 0.4, "pgqueuer": 0.4}


def drain_product(rig, ids, provider_url, mixed, **provider):
    settings = {"providers": {"van_a": config.provider(provider_url, max_in_flight=400, **provider)}}
    if mixed:
        settings["schedule"] = {"inquiry_delays": ["0s"] * 5}
        settings["events"] = {
            "url": f"{provider_url}/events",
            "secret": config.EVENTS_SECRET,
            "max_in_flight": 400,
        }
    rig.configure(**settings).load_backlog(ids)
    rig.settle()
    rig.start(*WORKERS, "beat")
    return (
        "payments_worker.transactions",
        "SELECT last_value FROM payments_worker.events_position_seq",
        len(ids),
    )


def drain_peer(name, rig, ids, provider_url, mixed):
    rig.environment |= {"PROVIDER_URL": provider_url} | (
        {"EVENTS_SECRET": config.EVENTS_SECRET} if mixed else {}
    )
    rig.sql(job.SCHEMA + f"INSERT INTO payments (id) SELECT unnest(string_to_array('{' '.join(ids)}', ' '))")
    command = [sys.executable, "-m", "benchmarks.peers", name]
    loaded = rig.run(*command, "load", input=" ".join(ids))
    if loaded.returncode:
        raise RuntimeError(loaded.stderr)
    rig.settle()
    for worker in WORKERS:
        rig.spawn(worker, [*command, "work"])
    return "payments", "SELECT last_value FROM outbox_id_seq", 0


def measure(bench, name, count, mixed):
    """Gives payments a second, and the microseconds of CPU for each payment by where they were spent."""
    ids = list(transaction_ids(count, mixed=mixed))
    with bench.rig() as rig, rig.counter() as counter:
        url = rig.start_provider(LATENCY_SECONDS)
        if name == "payments-worker":
            table, progress, already = drain_product(rig, ids, url, mixed)
        else:
            table, progress, already = drain_peer(name, rig, ids, url, mixed)
        parts = {
            "workers": lambda: [each for worker in WORKERS for each in rig.family(worker)],
            "postgres": lambda: bench.processes(bench.postgres),
            "redis": lambda: bench.processes(bench.redis),
            "provider": lambda: rig.family("provider"),
        }

        def done():
            return rig.stats(url)["counts"].get("events", 0) if mixed else counter(progress) - already

        before = {part: cpu_seconds(processes()) for part, processes in parts.items()}
        done_before = done()
        rate = steady_rate(done, count)
        cost = {
            part: (cpu_seconds(each()) - before[part]) / (count - done_before) * 1e6
            for part, each in parts.items()
        }
        expect_outcomes(rig, table, count)
    return rate, cost


def expect_outcomes(rig, table, count):
    right = f"SELECT count(*) FROM {table} WHERE id ~ '^t' AND left(state, 1) = right(id, 1)"
    wait_for(lambda: rig.sql(right) == [(count,)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--payments", type=int, default=80_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=PLAIN, default=list(PLAIN))
    parser.add_argument("--work", nargs="+", choices=["plain", "mixed"], default=["plain", "mixed"])
    options = parser.parse_args()
    with servers() as bench:
        for work in options.work:
            shares = {
                name: part
                for name, part in (MIXED if work == "mixed" else PLAIN).items()
                if name in options.only
            }
            runs = {name: [] for name in shares}
            # In turns, so that a noisy minute does not fall on one contender alone.
            for _ in range(options.rounds):
                for name, part in shares.items():
                    runs[name].append(measure(bench, name, int(options.payments * part), work == "mixed"))
            report(work, runs)


def report(work, runs):
    rates = {name: median(rate for rate, _ in results) for name, results in runs.items()}
    print(f"\n{work}: payments a second (median; each round), our ratio, and CPU µs a payment")
    for name, results in runs.items():
        rounds = " ".join(f"{rate:.0f}" for rate, _ in results)
        ratio = f"{rates['payments-worker'] / rates[name]:5.2f}x" if "payments-worker" in rates else ""
        costs = ", ".join(f"{part} {median(cost[part] for _, cost in results):.0f}" for part in results[0][1])
        print(f"{name:16} {rates[name]:7.0f}  ({rounds})  {ratio}  {costs}", flush=True)


if __name__ == "__main__":
    main()
