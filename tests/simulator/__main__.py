"""The real services and SQL on simulated time, under faults drawn from a seed, judged by the ledgers.

python -m tests.simulator --payments 1000000
"""

import argparse
import gc
import os
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from .run import own_servers, simulate


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulator", description="Run seeded episodes.")
    parser.add_argument("--payments", type=int, default=10_000, help="in all (default: %(default)s)")
    parser.add_argument("--episode", type=int, default=5000, help="payments per seed (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="of the first episode (default: %(default)s)")
    parser.add_argument("--roughness", type=float, default=1.0, help="scales every fault's rate, from 0 to 1")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if min(options.payments, options.episode, options.processes) < 1 or not 0 <= options.roughness <= 1:
        parser.error("--payments, --episode and --processes must be positive, and --roughness from 0 to 1")
    starts = range(0, options.payments, options.episode)
    episodes = [
        (options.seed + number, min(options.episode, options.payments - start), options.roughness)
        for number, start in enumerate(starts)
    ]
    shares = [episodes[first :: options.processes] for first in range(min(options.processes, len(episodes)))]
    with ProcessPoolExecutor(len(shares)) as pool:
        counts = sum(pool.map(run_share, shares), Counter())
    for name, count in sorted(counts.items()):
        print(f"{count:>12,}  {name}")
    print(
        f"{counts['payments with an open case'] / counts['payments']:.2%} of payments end with an open case"
    )
    print(f"{counts['violations']:,} violations")
    return bool(counts["violations"])


def run_share(episodes):
    """Only counts outlive an episode, so memory does not grow with their number."""
    counts = Counter()
    # An episode keeps what it makes until its end, so frequent collections would find little.
    gc.set_threshold(50_000, 20, 20)
    with own_servers() as servers:
        for seed, payments, roughness in episodes:
            result = simulate(*servers, seed, payments, roughness)
            counts += result.counts + Counter(violations=len(result.violations))
            found = len(result.violations)
            print(
                f"seed {seed}: {payments} payments, {found} violations, digest {result.digest[:12]}",
                flush=True,
            )
            if result.violations:
                replay = f"--seed {seed} --payments {payments} --episode {payments} --roughness {roughness}"
                print(result.explain(), f"Replay: python -m tests.simulator {replay}", sep="\n", flush=True)
    return counts


if __name__ == "__main__":
    sys.exit(main())
