"""Standbys, replicas and sentinels for the embedded servers."""

import shutil
import subprocess

import redis

from payments_worker.launcher.embedded import Postgres, Redis, free_port
from payments_worker.launcher.programs import POSTGRESQL, find_program

from .servers import execute
from .waiting import wait_for


def standby_of(primary, directory):
    """Not started. It streams from the primary, and has its password."""
    standby = Postgres(directory, primary.durable)
    standby.password = primary.password
    data, options = standby.home / "data", standby._process_options()
    standby.home.chmod(0o711)
    data.mkdir(mode=0o700)
    if "user" in options:
        shutil.chown(data, options["user"], options["group"])
    backup = find_program(POSTGRESQL).resolve().with_name("pg_basebackup")
    command = [
        backup,
        "-d",
        primary.url,
        "-D",
        data,
        "--write-recovery-conf",
        "--checkpoint=fast",
        "--no-sync",
    ]
    subprocess.run(command, check=True, **options)
    return standby


def switch_over(primary, standby):
    """A clean stop sends the standby everything. The old primary comes back as a standby."""
    primary.stop()
    execute(standby.url, "SELECT pg_promote()")
    (primary.home / "data" / "standby.signal").touch(mode=0o644)
    primary.start()


class ConfiguredRedis(Redis):
    """With more lines in its configuration, which win over the usual ones."""

    def __init__(self, directory, *lines, password=None):
        super().__init__(directory)
        self.lines, self.password = list(lines), password or self.password

    def _prepare(self):
        program, config = super()._prepare()
        with (self.home / "redis.conf").open("a") as file:
            print(*self.lines, sep="\n", file=file)
        return [program, config]


class Sentinel(ConfiguredRedis):
    def __init__(self, directory, master, *lines, master_port=None):
        super().__init__(
            directory,
            f"sentinel monitor main 127.0.0.1 {master_port or master.port} 1",
            f"sentinel auth-pass main {master.password}",
            "sentinel down-after-milliseconds main 2000",
            "appendonly no",
            *lines,
        )

    def _prepare(self):
        return [*super()._prepare(), "--sentinel"]

    def url_of(self, master):
        """The first address leads nowhere, as one of several sentinels may."""
        hosts = f"127.0.0.1:{free_port()},127.0.0.1:{self.port}"
        return f"sentinel://:{master.password}@{hosts}/0?master_name=main&sentinel_password={self.password}"

    def master_port(self):
        with redis.Redis.from_url(self.url) as client:
            return int(client.execute_command("SENTINEL", "get-master-addr-by-name", "main")[1])

    def wait_for_replica(self):
        with redis.Redis.from_url(self.url) as client:
            wait_for(
                lambda: [each for each in client.sentinel_slaves("main") if each["flags"] == "slave"], 60
            )


def replica_of(master, directory):
    lines = (f"replicaof 127.0.0.1 {master.port}", f"masterauth {master.password}")
    return ConfiguredRedis(directory, *lines, password=master.password)


def tls_lines(port, pem):
    files = {"cert": pem.certificate, "key": pem.key, "ca-cert": pem.certificate}
    named = [f"tls-{name}-file {path}" for name, path in files.items()]
    return [f"tls-port {port}", "tls-auth-clients no", "tls-replication yes", *named]
