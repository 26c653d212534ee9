"""Real PostgreSQL and Redis servers on loopback, for the demo, `up --embedded` and the tests."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psycopg2
import redis

from payments_worker.launcher.interrupts import uninterrupted
from payments_worker.launcher.local_server import HOST, LocalServer, free_port, write_private
from payments_worker.launcher.programs import POSTGRESQL, VALKEY, EmbeddedError, find_program

__all__ = ["EmbeddedError", "Postgres", "Redis", "free_port", "scratch_directory"]

_PASS_THROUGH = 0o711


@contextmanager
def scratch_directory() -> Iterator[Path]:
    """A temporary directory that the servers can use, also when we are root."""
    with tempfile.TemporaryDirectory(prefix="payments-worker-") as name:
        if _stand_in():
            Path(name).chmod(_PASS_THROUGH)
        yield Path(name)


def _stand_in() -> pwd.struct_passwd | None:
    """The user that PostgreSQL runs as when we are root, which it refuses."""
    return pwd.getpwnam("nobody") if os.geteuid() == 0 else None


class Postgres(LocalServer):
    """PostgreSQL. `durable=False` turns fsync off: data survives the server's crash, not the machine's."""

    name = "postgres"
    stop_signal = signal.SIGINT  # SIGTERM would wait for every client to leave.
    # After a crash, the old backends take a moment to notice and exit.
    passing_failure = "pre-existing shared memory block"

    def __init__(self, directory: Path | str, durable: bool = True, **settings: str) -> None:
        super().__init__(directory)
        self.durable, self._settings = durable, settings

    @property
    def url(self) -> str:
        return self.url_of("postgres")

    def url_of(self, database: str) -> str:
        return f"postgresql://postgres:{self.password}@{HOST}:{self.port}/{database}"

    def _prepare(self) -> list[str]:
        initdb = find_program(POSTGRESQL).resolve()
        data = self.home / "data"
        if _stand_in():
            self._let_stand_in_enter(initdb.parent)
        if not data.exists():
            self._create_cluster(initdb, data)
        settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "shared_buffers": "256MB",
            "max_connections": 200,
            "timezone": "UTC",
            "fsync": "on" if self.durable else "off",
            # Failed statements carry payments, and do not belong in a log.
            "log_min_error_statement": "panic",
            **self._settings,
        }
        options = [f"--{name}={value}" for name, value in settings.items()]
        return [str(initdb.with_name("postgres")), "-D", str(data), *options]

    def _let_stand_in_enter(self, programs: Path) -> None:
        self.home.chmod(_PASS_THROUGH)
        for path in (self.home, programs):
            check = subprocess.run(["/bin/sh", "-c", 'test -x "$0"', path], **self._process_options())
            if check.returncode:
                raise EmbeddedError(
                    f"PostgreSQL refuses to run as root, and the user 'nobody' cannot enter {path}. "
                    "Run as an ordinary user, or use a directory outside root's home, such as /var/lib."
                )

    def _create_cluster(self, initdb: Path, data: Path) -> None:
        # Built aside and renamed, so that a first start that is killed leaves no half-made cluster.
        with uninterrupted(), tempfile.TemporaryDirectory(dir=self.home) as name:
            draft, password_file = Path(name) / "data", Path(name) / "password"
            write_private(password_file, self.password)
            if user := _stand_in():
                shutil.chown(password_file, user.pw_uid, user.pw_gid)
                shutil.chown(name, user.pw_uid, user.pw_gid)
            command = [str(initdb), "-D", str(draft), "--username=postgres", f"--pwfile={password_file}"]
            command += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
            command += [] if self.durable else ["--no-sync"]
            result = subprocess.run(
                command, capture_output=True, text=True, start_new_session=True, **self._process_options()
            )
            if result.returncode:
                raise EmbeddedError(f"initdb could not create {data}:\n{result.stderr}")
            draft.rename(data)

    def _process_options(self) -> dict[str, Any]:
        # The server has no use for our environment, which holds secrets and may name a missing locale.
        options: dict[str, Any] = {"cwd": "/", "env": {"PATH": os.defpath, "LC_ALL": "C"}}
        if user := _stand_in():
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        return options

    def _is_ready(self) -> bool:
        try:
            psycopg2.connect(self.url, connect_timeout=2).close()
        except psycopg2.OperationalError:
            return False
        return True


class Redis(LocalServer):
    """Redis or Valkey, with an append-only file."""

    name = "redis"
    stop_signal = signal.SIGTERM

    @property
    def url(self) -> str:
        return f"redis://:{self.password}@{HOST}:{self.port}/0"

    def _prepare(self) -> list[str]:
        # In a file, because a command line would show the password to every local user.
        config = self.home / "redis.conf"
        write_private(
            config, f'bind {HOST}\nport {self.port}\nrequirepass {self.password}\nappendonly yes\nsave ""\n'
        )
        return [str(find_program(VALKEY)), str(config)]

    def _process_options(self) -> dict[str, Any]:
        return {"cwd": self.home, "env": {"LC_ALL": "C"}}

    def _is_ready(self) -> bool:
        try:
            with redis.Redis.from_url(self.url, socket_timeout=2) as client:
                return bool(client.ping())
        except redis.RedisError:
            return False
