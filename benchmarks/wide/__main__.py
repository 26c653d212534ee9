"""Every feature through every interface, at a small size and at ten times that.

python -m benchmarks.wide [NAME ...] [--scale 0.01]
"""

import argparse
import sys
import traceback
from collections import defaultdict

from ..rig import servers
from . import adapters, background, commands, gateway

MEASURES = {
    measure.__name__: (measure, size)
    for module in (gateway, background, commands, adapters)
    for measure, size in module.SIZES.items()
}


def describe(figure):
    memory = f"{figure.megabytes:4.0f} MB" if figure.megabytes else ""
    return f"{figure.count:9,} in {figure.seconds:6.2f} s {figure.count / figure.seconds:9,.0f}/s {memory:7}"


def run(bench, measure, size):
    lines = defaultdict(list)
    for count in (size, 10 * size):
        with bench.rig() as rig:
            for label, figure in measure(rig, count):
                lines[label].append(describe(figure))
    for label, figures in lines.items():
        print(f"{label:38}{' | '.join(figures)}".rstrip(), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MEASURES))
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size")
    options = parser.parse_args()
    if unknown := set(options.names) - set(MEASURES):
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(MEASURES)}")
    failed = []
    with servers() as bench:
        for name in options.names or MEASURES:
            measure, size = MEASURES[name]
            try:
                run(bench, measure, max(1, round(size * options.scale)))
            except Exception:
                traceback.print_exc()
                failed.append(name)
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
