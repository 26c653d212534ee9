"""Typing what a page shows."""

import os
import re
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from payments_worker.cli import context, main
from tests.support.pages import command_lines, words


def pointed(text, addresses):
    if not addresses:
        return text
    return re.sub("|".join(map(re.escape, addresses)), lambda shown: addresses[shown[0]], text)


class Terminal:
    """A shell in an empty directory. Its environment is this process's, until the test ends."""

    def __init__(self, directory, monkeypatch):
        self.monkeypatch = monkeypatch
        # What the pages name, and the test's own server that stands for it.
        self.addresses = {}
        # Set this to an Operator, and `payments-worker` runs on its world.
        self.cli = self._invoke
        # The runner's standard error is closed when the command ends.
        monkeypatch.setattr(context, "configure_logs", lambda _: None)
        monkeypatch.chdir(directory)
        self.export(PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", no_proxy="*")
        for name in ("DATABASE_URL", "REDIS_URL", "BROKER_URL", "PORT", "PAYMENTS_WORKER_CONFIG"):
            monkeypatch.delenv(name, raising=False)

    def export(self, **variables):
        for name, value in variables.items():
            self.monkeypatch.setenv(name, value)

    def shell(self, script, stdin=None):
        script = pointed(script, self.addresses)
        done = subprocess.run(["sh", "-ec", script], input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, script + done.stdout + done.stderr
        return done.stdout

    def type(self, *scripts):
        """Runs them line by line, and returns what they print. Each line must succeed."""
        return "".join(map(self._run, command_lines(*scripts)))

    def _run(self, line):
        match words(line):
            # In this process, as a new one takes a second to start.
            case ["payments-worker", *arguments]:
                return self.cli(*arguments).stdout
            case ["export", *_]:
                before, after = (set(self.shell(f"{each}\nenv -0").split("\0")) for each in ("", line))
                self.export(**dict(each.split("=", 1) for each in after - before))
                return ""
        return self.shell(line)

    def _invoke(self, *arguments):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result
