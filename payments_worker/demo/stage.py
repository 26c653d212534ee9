"""Everything that the demo runs on, in a directory that goes when it ends."""

import base64
import os
import secrets
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import requests

from .. import Client
from ..launcher import system
from ..launcher.embedded import free_port, scratch_directory
from ..launcher.listeners import web_addresses
from ..launcher.local_server import write_private
from ..launcher.programs import LaunchError
from ..launcher.supervision import Supervisor
from ..sandbox import SandboxServer
from ..settings import load_settings
from ..settings.root import CONFIG_VARIABLE
from .endpoint import EventEndpoint
from .gateway import Gateway
from .stories import BACKUP, MAIN, MUTE, PROVIDERS

OPERATOR = "demo"

_CONFIG = """\
database_url = "{database_url}"
redis_url = "{redis_url}"
port = {port}
secret_key = "{secret_key}"
flower.port = {flower_port}
tokens = {{ gateway = "{gateway_token}", operator.{operator} = "{operator_token}" }}
events = {{ url = "{events_url}", secret = "{webhook_secret}" }}

[schedule]
inquiry_delays = ["0s", "1s", "1s", "2s", "2s"]
focus_after = "20s"
focused_delays = ["2s"]
sweep_every = "1s"

[providers.van_a]
base_url = "{van_a}"
callback_secret = "{webhook_secret}"
not_found_after = "4s"
compensate_with = ["van_b"]

[providers.van_b]
base_url = "{van_b}"
callback_secret = "{webhook_secret}"
idempotency_window = "24h"
resend_after = "1s"

[providers.van_c]
base_url = "{van_c}"
schedule.focus_after = "6s"

[providers.van_d]
base_url = "{van_d}"
not_found_after = "4s"
compensate_with = ["van_b"]
"""


@dataclass(frozen=True)
class Stage:
    directory: Path
    providers: Mapping[str, SandboxServer]
    gateway: Gateway
    supervisor: Supervisor
    addresses: Mapping[str, str]
    gateway_token: str
    operator_token: str

    def alerts(self) -> set[str]:
        """The rules that are firing."""
        headers = {"Authorization": f"Bearer {self.operator_token}"}
        reply = requests.get(f"{self.addresses['api']}/v1/alerts", headers=headers, timeout=10)
        reply.raise_for_status()
        return {alert["rule"] for alert in reply.json()["alerts"]}


@contextmanager
def set_stage(flower: bool) -> Iterator[Stage]:
    _forget_real_systems()
    webhook_secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    keys = {name: secrets.token_hex(16) for name in ("secret_key", "gateway_token", "operator_token")}
    with ExitStack() as stack:
        directory = stack.enter_context(scratch_directory())
        urls = stack.enter_context(system.embedded_servers(directory, durable=False))
        endpoint = stack.enter_context(EventEndpoint(webhook_secret))
        providers = {name: stack.enter_context(SandboxServer()) for name in PROVIDERS}
        provider_urls = {name: provider.url for name, provider in providers.items()}
        ports = {"port": free_port(), "flower_port": free_port()}
        names = {"operator": OPERATOR, "events_url": endpoint.url, "webhook_secret": webhook_secret}
        write_private(
            directory / "demo.toml", _CONFIG.format(**urls, **keys, **provider_urls, **ports, **names)
        )
        os.environ[CONFIG_VARIABLE] = str(directory / "demo.toml")

        settings = load_settings()
        addresses = web_addresses(settings, flower)
        providers[MUTE].configure(inquiry=False)
        for name in (MAIN, BACKUP):
            callback_url = f"{addresses['api']}/v1/callbacks/{name}"
            providers[name].configure(callback_url=callback_url, callback_secret=webhook_secret)

        log = stack.enter_context((directory / "log.jsonl").open("wb"))
        supervisor = stack.enter_context(system.running(settings, 1, flower, log))
        if silent := system.wait_until_ready(supervisor, settings, flower):
            raise LaunchError(f"No answer from {', '.join(silent)}. Is this machine short of memory or CPU?")
        client = stack.enter_context(Client(addresses["api"], keys["gateway_token"]))
        gateway = Gateway(client, provider_urls, endpoint)
        yield Stage(
            directory,
            providers,
            gateway,
            supervisor,
            addresses,
            keys["gateway_token"],
            keys["operator_token"],
        )


def _forget_real_systems() -> None:
    """The shell may be set up for production, which the demo must never reach."""
    ours = ("PAYMENTS_WORKER_", "CELERY_", "FLOWER_", "DATABASE_URL", "REDIS_URL", "BROKER_URL")
    for name in [name for name in os.environ if name.upper().startswith(ours) or name == "PORT"]:
        del os.environ[name]
    os.environ["no_proxy"] = "127.0.0.1"
