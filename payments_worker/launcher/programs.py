"""Finds the server programs: on PATH, or else installed from conda-forge into a cache."""

import asyncio
import fcntl
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path


class LaunchError(RuntimeError):
    """Something cannot be started. The message says what to do next."""


class EmbeddedError(LaunchError):
    """An embedded server cannot be installed or started."""


@dataclass(frozen=True)
class Package:
    """A conda-forge package, and the programs on PATH that make it unnecessary."""

    name: str
    version: str
    programs: tuple[str, ...]


# PostgreSQL is looked up by initdb: machines with only the client tools do not have it.
POSTGRESQL = Package("postgresql", "18", ("initdb",))
VALKEY = Package("valkey-server", "9", ("valkey-server", "redis-server"))


def find_program(package: Package) -> Path:
    """The real path of the package's program, installing the package if PATH has none."""
    for name in package.programs:
        if found := shutil.which(name):
            return Path(found)
    return _installed(package) / "bin" / package.programs[0]


def cache_directory() -> Path:
    # PostgreSQL refuses to run as root, and the user it runs as instead cannot enter root's home.
    if os.geteuid() == 0:
        return Path("/var/cache/payments-worker")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "payments-worker"


def _installed(package: Package) -> Path:
    cache = cache_directory()
    prefix = cache / f"{package.name}-{package.version}"
    complete = prefix / ".complete"
    if not complete.exists():
        try:
            cache.mkdir(parents=True, exist_ok=True)
            lock = (cache / "install.lock").open("w")
        except OSError as error:
            raise EmbeddedError(
                f"Cannot install {package.name} into {cache}: {error.strerror}. Make that writable, "
                f"set XDG_CACHE_HOME to a directory that is, or put {package.programs[0]} on PATH."
            ) from None
        with lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                asyncio.run(_install(package, prefix, cache))
                complete.touch()
    return prefix


async def _install(package: Package, prefix: Path, cache: Path) -> None:
    remedy = f"put {' or '.join(package.programs)} on PATH"
    try:
        import rattler
    except ImportError:
        raise EmbeddedError(
            f"{package.name} is not installed. Add the `embedded` extra, which downloads it "
            f"(pip install 'payments-worker[embedded]'), or {remedy}."
        ) from None
    print(f"Installing {package.name} {package.version} from conda-forge into {prefix}", file=sys.stderr)
    try:
        records = await rattler.solve(
            ["conda-forge"],
            [f"{package.name}={package.version}"],
            gateway=rattler.Gateway(cache_dir=cache / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, target_prefix=prefix, cache_dir=cache / "pkgs", show_progress=False)
    except Exception as error:  # rattler's errors share no narrower base class.
        raise EmbeddedError(
            f"Could not install {package.name} from conda-forge: {error}\nCheck the network, or {remedy}."
        ) from error
