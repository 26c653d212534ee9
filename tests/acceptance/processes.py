"""Following the processes that a test has started."""

import subprocess

from tests.support.waiting import wait_for


def _living():
    table = subprocess.run(
        ["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], capture_output=True, text=True, check=True
    )
    rows = [line.split(maxsplit=3) for line in table.stdout.splitlines()]
    return {int(pid): (int(parent), command) for pid, parent, state, command in rows if state[0] != "Z"}


def descendants(ancestor):
    """Their command lines, by process id."""
    living, found, parents = _living(), {}, {ancestor}
    while parents := {pid for pid, (parent, _) in living.items() if parent in parents}:
        found |= {pid: living[pid][1] for pid in parents}
    return found


def still_running(pids):
    return _living().keys() & set(pids)


def wait_for_output(system, name, text):
    wait_for(lambda: text in system.log(name) or system.processes[name].poll() is not None, timeout=240)
    assert text in system.log(name)
