"""Whether the broker, the providers and the gateway can be reached. No request is ever made."""

import socket
import ssl
from collections.abc import Iterator
from urllib.parse import urlsplit

from ...domain.policy import Mode
from ...settings.connection import Connection
from ..core import Core
from .findings import Finding, Level


def broker(core: Core) -> Iterator[Finding]:
    # Imported here, as the API starts faster without Celery.
    from ...runtime.broker import create_app

    try:
        with create_app(core.settings, publish_only=True).connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
    except Exception as error:
        # Each transport raises errors of its own, and their text may hold the address with its password.
        advice = "Start it, or correct BROKER_URL (by default REDIS_URL)."
        yield Finding("broker", Level.FAILED, f"No connection ({type(error).__name__}). {advice}")
    else:
        yield Finding("broker", Level.OK, "Takes connections.")


def providers(core: Core) -> Iterator[Finding]:
    for name, adapter in core.adapters.items():
        finding = _peer(f"providers.{name}", "base_url", adapter.settings.base_url, adapter.settings)
        if finding.level is Level.FAILED and adapter.settings.mode is Mode.PAUSED:
            finding.level = Level.WARNING
        yield finding


def event_endpoint(core: Core) -> Iterator[Finding]:
    events = core.settings.events
    if events.url:
        yield _peer("events", "url", events.url, events)
    else:
        yield Finding("events", Level.OK, "No url is set, so events are only in the feed.")


def _peer(name: str, key: str, url: str, settings: Connection) -> Finding:
    if settings.proxy:
        key, url = "proxy", settings.proxy.get_secret_value()
    try:
        address = urlsplit(url)
        host, is_tls = address.hostname or "", address.scheme == "https"
        port = address.port or (443 if is_tls else 80)
    except ValueError:
        return Finding(name, Level.FAILED, f"Its host or port is malformed. Correct {name}.{key}.")
    try:
        with socket.create_connection((host, port), settings.connect_timeout.total_seconds()) as stream:
            if is_tls:
                settings.tls_context().wrap_socket(stream, server_hostname=host).close()
    except ssl.SSLError as error:
        cause = getattr(error, "verify_message", None) or error.reason
        advice = (
            f"Check {name}.{key}; a private authority needs ca_bundle, and mutual TLS client_certificate."
        )
        return Finding(name, Level.FAILED, f"TLS with {host}:{port} failed ({cause}). {advice}")
    except (OSError, UnicodeError) as error:
        advice = f"Check {name}.{key}, DNS and the firewall."
        return Finding(name, Level.FAILED, f"Cannot reach {host}:{port} ({error}). {advice}")
    if settings.proxy:
        return Finding(
            name, Level.OK, f"Its proxy {host}:{port} takes connections; nothing behind it was tried."
        )
    return Finding(name, Level.OK, f"{host}:{port} takes {'TLS ' if is_tls else ''}connections.")
