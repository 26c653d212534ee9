"""Shows that the checks can fail: takes each money rule away in a copy of the tree, and says what notices.

python -m tests.simulator.mutations [WORDS ...]
"""

import argparse
import multiprocessing
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from .mutants import MUTANTS
from .run import in_parallel

ROOT = Path(__file__).parents[2]
_TREE = ("payments_worker", "tasks", "tests")
_SEED, _PAYMENTS = 1, 700
# An episode takes seconds. Some mutants make the same write fail for ever.
_PATIENCE_SECONDS = 120
# The tests of the rule at hand go first, only so that a failure comes sooner.
_NEAREST = {
    "finding_out": "1 2 3 4 5",
    "reversals": "6 7 12",
    "resends": "8 guards",
    "frozen_workers": "3 7 8 guards",
    "rechecks": "2 3 12",
    "stopped_reversals": "6 7",
    "attempts": "9",
    "stored_requests": "9",
    "callbacks": "10",
    "events": "11",
    "books": "4 5 13",
    "operations": "13 14",
    "pending": "15",
    "controls": "17",
    "proof": "16 18 19 20",
}


def applies(mutant, root=ROOT):
    return (root / "payments_worker" / mutant.path).read_text().count(mutant.old) == 1


def mutated(mutant, root=ROOT):
    return (root / "payments_worker" / mutant.path).read_text().replace(mutant.old, mutant.new)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulator.mutations")
    parser.add_argument("words", nargs="*", help="try only the mutants whose name holds one of these")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    options = parser.parse_args()
    chosen = [each for each in MUTANTS if any(word in _name(each) for word in options.words or [""])]
    if not chosen or options.processes < 1:
        parser.error("no mutant has such a name, or --processes is not positive")
    with TemporaryDirectory() as folder:
        # The tree as it is goes too: were it to fail, every mutant would look caught.
        judge = partial(_judge, _copy(ROOT, Path(folder)))
        verdicts = Counter(in_parallel(judge, [*chosen, None], options.processes))
    print(", ".join(f"{count} {verdict}" for verdict, count in verdicts.most_common()))
    return any(verdict.isupper() for verdict in verdicts)


def _judge(snapshot, servers, mutant):
    verdict, detail = _try(mutant, snapshot, servers)
    if mutant is None:
        verdict = "unchanged tree passes" if verdict == "SURVIVED" else "UNCHANGED TREE FAILS"
    print(f"{_name(mutant)}: {verdict} {detail}", flush=True)
    return verdict


def _try(mutant, snapshot, servers):
    if mutant and not applies(mutant, snapshot):
        return "NO LONGER APPLIES", ""
    with TemporaryDirectory() as folder:
        tree = _copy(snapshot, Path(folder))
        if mutant:
            (tree / "payments_worker" / mutant.path).write_text(mutated(mutant, tree))
        files = sorted(tree.glob("tests/rules/test_*.py"))
        nearest = [each for each in files if mutant and mutant.rule in _rules_of(each)]
        # The quickest check goes first.
        if failed := _failed_test(tree, nearest) or _failed_test(
            tree, [each for each in files if each not in nearest]
        ):
            return "caught by tests/rules", f"({failed})"
        if broken := _broken_promises(tree, servers):
            return "caught by the simulator", f"({'; '.join(broken)})"
    return "SURVIVED", ""


def _broken_promises(tree, servers):
    # A fork keeps the libraries loaded, so only our own modules are imported again.
    context = multiprocessing.get_context("fork")
    theirs, ours = context.Pipe()
    child = context.Process(target=_simulate, args=(tree, servers, theirs))
    child.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(_PATIENCE_SECONDS) else ["the work comes to an end"]
    finally:
        child.kill()
        child.join()


def _simulate(tree, servers, pipe):
    for name in [name for name in sys.modules if name.partition(".")[0] in _TREE]:
        del sys.modules[name]
    sys.path[:] = [str(tree), *(each for each in sys.path if Path(each).resolve() != ROOT.resolve())]
    result = import_module("tests.simulator.run").simulate(*servers, _SEED, _PAYMENTS)
    if not Path(sys.modules["payments_worker"].__file__).is_relative_to(tree):
        raise RuntimeError("the copy was not what ran")
    pipe.send([promise for promise, _ in Counter(each[0] for each in result.violations).most_common(3)])


def _rules_of(path):
    return _NEAREST.get(path.stem.removeprefix("test_"), "").split()


def _failed_test(tree, files):
    if not files:
        return None
    command = [sys.executable, "-m", "pytest", "-qx", "-n0", "--tb=no", "-rf", "--timeout=60", *files]
    run = subprocess.run(command, cwd=tree, capture_output=True, text=True, check=False)
    failed = re.search(r"^FAILED \S*?::(\w+)", run.stdout, re.MULTILINE)
    if run.returncode and not failed:
        raise RuntimeError(f"the tests could not run:\n{run.stdout}{run.stderr}")
    return failed and failed[1]


def _copy(source, target):
    for name in _TREE:
        shutil.copytree(source / name, target / name)
    shutil.copy(source / "pyproject.toml", target)
    return target


def _name(mutant):
    return f"{mutant.rule}, {mutant.without}" if mutant else "no mutation"


if __name__ == "__main__":
    sys.exit(main())
