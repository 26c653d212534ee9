"""Migrate large tables that a released commit has filled, while that commit's processes work on them.

python -m benchmarks.upgrade [--release COMMIT] [--transactions N]
"""

import argparse
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support import config
from tests.support.waiting import wait_for

from .drain import LATENCY_SECONDS
from .rig import DEFAULT_SCHEDULE, ROOT, expect, percentile, servers, transaction_ids
from .tables import UNHURRIED

REPORTS_PER_SECOND = 50
PROCESSES = ("api", "worker", "beat")
# Runs in the release's own tree.
FILL = """
import pathlib, sys
from benchmarks import large, rig, tables
count = int(sys.argv[1])
closed = tables.Group(count - count // 20, large.CLOSED, 28 * tables.DAY)
made = rig.Rig(pathlib.Path(sys.argv[2]), *sys.argv[3:])
assert made.run("payments-worker", "migrate").returncode == 0
tables.fill(made, closed, tables.Group(count // 20, {"waiting": 1}))
"""


def unpack(revision, tree):
    tree.mkdir()
    folders = ("payments_worker", "tasks", "tests", "benchmarks")
    archive = subprocess.check_output(["git", "archive", revision, *folders], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=tree, check=True)
    (tree / "tasks").rename(tree / "payments_worker_tasks")
    return tree


def keep_reporting(rig, stop):
    """Gives each report's status, and the seconds that it took."""
    replies = []
    for name in transaction_ids(10**7, prefix="load"):
        began = time.monotonic()
        replies.append((rig.report(name).status_code, time.monotonic() - began))
        if stop.wait(max(began + 1 / REPORTS_PER_SECOND - time.monotonic(), 0)):
            break
    return replies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default="5ab8131")
    parser.add_argument("--transactions", type=int, default=1_000_000)
    options = parser.parse_args()
    with servers() as bench, bench.rig() as rig, ThreadPoolExecutor(1) as pool:
        tree, stop = unpack(options.release, rig.directory / "release"), threading.Event()
        provider = config.provider(rig.start_provider(LATENCY_SECONDS))
        schedule = DEFAULT_SCHEDULE | UNHURRIED
        rig.write_configuration(providers={"van_a": provider, "van_b": provider}, schedule=schedule)
        arguments = map(str, (options.transactions, rig.directory, rig.database_url, rig.redis_url))
        rig.environment["PYTHONPATH"] = str(tree)
        subprocess.run([sys.executable, "-c", FILL, *arguments], cwd=tree, env=rig.environment, check=True)
        rig.start(*PROCESSES)
        rig.environment["PYTHONPATH"] = str(ROOT)
        load = pool.submit(keep_reporting, rig, stop)
        try:
            _, seconds, _ = rig.command("migrate")
        finally:
            stop.set()
        replies = load.result()
        for name in PROCESSES:
            rig.kill(name)
        rig.start(*PROCESSES)
        accepted = sum(status == 202 for status, _ in replies)
        settled = (
            "transactions WHERE id >= 'load' AND id < 'loae' AND state = 'SUCCESS' AND paid_minor = 4990"
        )
        wait_for(lambda: rig.count(settled) == accepted, timeout=120)
        expect(rig.count("transactions WHERE books IS NULL"), 0, "transactions without books")
    waits = [wait for _, wait in replies]
    print(f"migrate: {seconds:.0f} s, {options.transactions / seconds:,.0f} transactions a second")
    print(f"reports meanwhile, by status: {dict(Counter(status for status, _ in replies))}")
    print(f"their wait: p99 {percentile(waits, 0.99) * 1000:.0f} ms, longest {max(waits) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
