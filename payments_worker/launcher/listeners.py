"""Where the API and Flower listen."""

import os
import socket

from yarl import URL

from ..settings import Settings
from .programs import LaunchError

_REMEDIES = {"api": "Set PORT", "flower": "Pass --no-flower, or set flower.port"}
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listeners(settings: Settings, flower: bool) -> dict[str, tuple[str, int]]:
    found = {"api": (settings.host, settings.port)}
    return found | ({"flower": (settings.flower.host, settings.flower.port)} if flower else {})


def web_addresses(settings: Settings, flower: bool) -> dict[str, str]:
    return {
        name: str(URL.build(scheme="http", host=_LOOPBACK.get(host, host), port=port))
        for name, (host, port) in listeners(settings, flower).items()
    }


def refuse_taken(name: str, host: str, port: int, remedy: str | None = None) -> None:
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise LaunchError(
            f"The {name} process cannot listen on {host}, port {port}: {cause}. "
            f"{remedy or _REMEDIES[name]} to a free port, on an address of this machine."
        ) from None
