"""The real services and SQL on simulated time, under faults drawn from a seed, judged by the ledgers.

python -m tests.simulator --payments 1000000
"""

import argparse
import gc
import os
import sys
from collections import Counter
from functools import partial

from .run import in_parallel, simulate
from .sorts import MIXES


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulator", description="Run seeded episodes.")
    parser.add_argument(
        "--payments", type=int, default=10_000, help="in all, before their operations (default: %(default)s)"
    )
    parser.add_argument("--episode", type=int, default=5000, help="payments per seed (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="of the first episode (default: %(default)s)")
    parser.add_argument("--mix", choices=MIXES, default="harsh", help="of faults (default: %(default)s)")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    if min(options.payments, options.episode, options.processes) < 1:
        parser.error("--payments, --episode and --processes must be positive")

    episodes = [
        (options.seed + number, min(options.episode, options.payments - start))
        for number, start in enumerate(range(0, options.payments, options.episode))
    ]
    counts = sum(in_parallel(partial(run_episode, options.mix), episodes, options.processes), Counter())

    for name, count in sorted(counts.items()):
        print(f"{count:>12,}  {name}")
    for name in ("payments", "plain payments"):
        share = counts[f"{name} with an open case"] / max(counts[name], 1)
        print(f"{share:.2%} of {name} end with an open case")
    print(f"{counts['violations']:,} violations")
    return bool(counts["violations"])


def run_episode(mix, servers, episode):
    seed, payments = episode
    # An episode keeps what it makes until its end, so collecting any sooner would find little.
    gc.collect()
    gc.set_threshold(50_000, 20, 20)
    result = simulate(*servers, seed, payments, mix)
    found = len(result.violations)
    lines = [f"seed {seed}: {payments} payments, {found} violations, digest {result.digest[:12]}"]
    if found:
        replay = f"--seed {seed} --payments {payments} --episode {payments} --mix {mix}"
        lines += [result.explain(), f"Replay: python -m tests.simulator {replay}"]
    print(*lines, sep="\n", flush=True)
    return result.counts + Counter(violations=found)


if __name__ == "__main__":
    sys.exit(main())
