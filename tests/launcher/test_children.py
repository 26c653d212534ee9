import os
import signal
import subprocess

import pytest

from payments_worker.launcher.children import child
from payments_worker.launcher.interrupts import until_interrupted


def test_ctrl_c_in_the_instant_of_a_start_leaves_no_process(monkeypatch):
    started = []

    class Interrupted(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            started.append(self)
            os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(subprocess, "Popen", Interrupted)

    with pytest.raises(KeyboardInterrupt), until_interrupted(), child(["sleep", "30"], signal.SIGTERM):
        pytest.fail("the Ctrl-C was lost")

    assert started[0].returncode == -signal.SIGTERM


def test_ctrl_c_during_a_shutdown_waits_for_it():
    script = "trap 'kill -INT $PPID; sleep 0.2; exit 7' TERM; echo; while :; do sleep 0.02; done"

    with (
        pytest.raises(KeyboardInterrupt),
        until_interrupted(),
        child(["sh", "-c", script], signal.SIGTERM, stdout=subprocess.PIPE) as process,
        process.stdout,
    ):
        process.stdout.readline()

    assert process.returncode == 7
