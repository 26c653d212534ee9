"""Runs the parts under supervisord, which starts again any that dies."""

import configparser
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPException
from pathlib import Path
from typing import Any, BinaryIO
from xmlrpc.client import Fault

from supervisor.childutils import getRPCInterface

from .children import child
from .programs import LaunchError
from .relay import Relay

# A worker gives a call that moves money most of this to finish.
GRACE_SECONDS = 30
# A part that dies sooner than this after each of four starts in a row is given up.
_STEADY_SECONDS = 10
# Only we can open the socket, but supervisord logs an alarm unless it has a login too.
_LOGIN = "payments-worker"
_ERRORS = "errors"


class Supervisor:
    def __init__(self, process: subprocess.Popen[bytes], socket: Path, relays: Mapping[str, Relay]) -> None:
        self._process, self._socket, self._relays = process, socket, relays
        self.names = [name for name in relays if name != "supervisord"]
        self.pids: dict[str, int] = {}

    def check(self, starting: bool = False) -> None:
        """Raises if a part has been given up or, while `starting`, if one has exited at all."""
        if self._process.poll() is not None:
            for pid in self.pids.values():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGTERM)
            errors = self._socket.with_name(_ERRORS).read_text(errors="replace")
            raise LaunchError(f"supervisord ended with status {self._process.returncode}.\n{errors}".strip())
        for part in self._parts():
            self.pids.pop(part["name"], None)
            if part["pid"]:
                self.pids[part["name"]] = part["pid"]
            if starting and part["stop"]:
                raise self._failure(part["name"], "could not start")
            if part["statename"] == "FATAL":
                raise self._failure(part["name"], "keeps failing")

    def watch(self) -> None:
        """Returns only by raising."""
        while True:
            self.check()
            time.sleep(1)

    def _parts(self) -> list[dict[str, Any]]:
        """Empty until supervisord listens, and once it is shutting down."""
        with suppress(OSError, HTTPException, Fault):
            login = {"SUPERVISOR_USERNAME": _LOGIN, "SUPERVISOR_PASSWORD": _LOGIN}
            with getRPCInterface({"SUPERVISOR_SERVER_URL": f"unix://{self._socket}", **login}) as server:
                return list(server.supervisor.getAllProcessInfo())
        return []

    def _failure(self, name: str, what: str) -> LaunchError:
        return LaunchError(f"The {name} process {what}. Its last output:\n{self._relays[name].last_words()}")


@contextmanager
def supervised(commands: Mapping[str, list[str]], output: BinaryIO) -> Iterator[Supervisor]:
    """Each command is a Python module and its arguments. None outlives the block, or this process."""
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="payments-worker-")))
        relays = {
            name: stack.enter_context(closing(Relay(name, output))) for name in (*commands, "supervisord")
        }
        config, socket = directory / "supervisord.conf", directory / "socket"
        _write_config(config, socket, commands, relays)
        supervisord = child(
            [sys.executable, "-P", "-m", "supervisor.supervisord", "-c", str(config)],
            signal.SIGTERM,
            stdout=relays["supervisord"].descriptor,
            # Not a pipe: it complains here when its logs have no reader, and a second failure would end it.
            stderr=stack.enter_context((directory / _ERRORS).open("wb")),
            pass_fds=[relay.descriptor for relay in relays.values()],
        )
        yield Supervisor(stack.enter_context(supervisord), socket, relays)


def _write_config(
    path: Path, socket: Path, commands: Mapping[str, list[str]], relays: Mapping[str, Relay]
) -> None:
    sections: dict[str, dict[str, object]] = {
        "supervisord": {
            "nodaemon": True,
            "loglevel": "warn",
            # Run as root, it logs an alarm unless root is named.
            **({"user": "root"} if os.geteuid() == 0 else {}),
            "logfile": os.devnull,
            "logfile_maxbytes": 0,
            "pidfile": path.with_suffix(".pid"),
            "childlogdir": path.parent,
        },
        "unix_http_server": {"file": socket, "username": _LOGIN, "password": _LOGIN},
        "rpcinterface:supervisor": {
            "supervisor.rpcinterface_factory": "supervisor.rpcinterface:make_main_rpcinterface"
        },
        # Groups are stopped one after another, and a group's members all at once.
        "group:payments-worker": {"programs": ",".join(commands)},
    }
    for name, command in commands.items():
        sections[f"program:{name}"] = {
            "command": shlex.join([sys.executable, "-P", "-m", *command]),
            "autorestart": True,
            "startsecs": _STEADY_SECONDS,
            "stopwaitsecs": GRACE_SECONDS,
            "killasgroup": True,
            "redirect_stderr": True,
            "stdout_logfile": f"/dev/fd/{relays[name].descriptor}",
            "stdout_logfile_maxbytes": 0,
        }
    parser = configparser.ConfigParser(interpolation=None)
    for name, section in sections.items():
        parser[name] = {key: str(value).replace("%", "%%") for key, value in section.items()}
    with path.open("w", encoding="utf-8") as file:
        parser.write(file)
