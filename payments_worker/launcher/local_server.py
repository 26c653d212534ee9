"""A server process that belongs to this one: a private folder, a port, a password and a lifetime."""

import errno
import fcntl
import json
import random
import secrets
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, Self

from payments_worker.launcher.children import child
from payments_worker.launcher.programs import EmbeddedError

HOST = "127.0.0.1"
START_TIMEOUT_SECONDS = 120
# Below the range that the kernel lends to outgoing connections, which could take a restarting server's port.
_PORTS = range(15_000, 32_000)


def free_port() -> int:
    """A loopback port that nothing is using."""
    while not _is_free(port := random.SystemRandom().choice(_PORTS)):
        pass
    return port


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        return False
    return True


def write_private(path: Path, text: str) -> None:
    """Replaces `path` with a file that only its owner can read."""
    draft = path.with_suffix(".draft")
    draft.touch(mode=0o600)
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


class LocalServer(ABC):
    """Keeps its files in `directory / name`. May be stopped or killed, and started again."""

    name: ClassVar[str]
    stop_signal: ClassVar[signal.Signals]
    # A start that fails with this in its log is tried again.
    passing_failure: ClassVar[str | None] = None

    def __init__(self, directory: Path | str) -> None:
        self.home = Path(directory).absolute() / self.name
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise EmbeddedError(
                f"Cannot create {self.home}: {error.strerror}. Choose another directory."
            ) from None
        self.log_path = self.home / "server.log"
        self._address_path = self.home / "address.json"
        saved = json.loads(self._address_path.read_bytes()) if self._address_path.exists() else {}
        self.port: int = saved["port"] if saved and _is_free(saved["port"]) else free_port()
        self.password: str = saved.get("password") or secrets.token_hex(24)
        self._process: subprocess.Popen[bytes] | None = None
        self._held = ExitStack()

    @property
    @abstractmethod
    def url(self) -> str:
        """The address, with the password."""

    @abstractmethod
    def _prepare(self) -> list[str]:
        """Creates what is missing on disk, and returns the server's command."""

    @abstractmethod
    def _is_ready(self) -> bool: ...

    def _process_options(self) -> dict[str, Any]:
        return {}

    @property
    def pid(self) -> int:
        if self._process is None:
            raise EmbeddedError(f"The embedded {self.name} is not started.")
        return self._process.pid

    def start(self) -> None:
        """Returns once the server answers. A server that is still running is stopped first."""
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        self.stop()
        while (log := self._try_start(deadline)) is not None:
            if time.monotonic() >= deadline or not self.passing_failure or self.passing_failure not in log:
                raise EmbeddedError(f"The embedded {self.name} did not start ({self.log_path}):\n{log}")
            time.sleep(0.2)

    def stop(self) -> None:
        """Shuts down cleanly, and waits for it."""
        self._process = None
        self._held.close()

    def kill(self) -> None:
        """Crashes the server, as kill -9 does."""
        if self._process:
            self._process.kill()
        self.stop()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _claim_home(self) -> None:
        lock = self._held.enter_context((self.home / "lock").open("w"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise EmbeddedError(
                f"{self.home} is in use by another process. Stop that one, or choose another directory."
            ) from None

    def _try_start(self, deadline: float) -> str | None:
        """None once the server answers; otherwise what it logged."""
        with ExitStack() as on_failure:
            on_failure.callback(self.stop)
            self._claim_home()
            write_private(self._address_path, json.dumps({"port": self.port, "password": self.password}))
            self.log_path.touch(mode=0o600)
            log_start = self.log_path.stat().st_size
            process = self._spawn(self._prepare())
            while process.poll() is None and time.monotonic() < deadline:
                if self._is_ready():
                    on_failure.pop_all()
                    return None
                time.sleep(0.02)
        return self.log_path.read_bytes()[log_start:][-2000:].decode(errors="replace")

    def _spawn(self, command: list[str]) -> subprocess.Popen[bytes]:
        with self.log_path.open("ab") as log:
            options = {"stdout": log, "stderr": log, **self._process_options()}
            self._process = self._held.enter_context(child(command, self.stop_signal, **options))
        return self._process
