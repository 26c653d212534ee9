"""Fixtures for the sandbox provider. Neither calls back until a test configures a callback_url."""

import pytest

from payments_worker.sandbox import SandboxServer


@pytest.fixture
def sandbox():
    with SandboxServer(seed=1) as server:
        yield server


@pytest.fixture
def sandbox_b():
    """A second provider, with a ledger of its own."""
    with SandboxServer(seed=2) as server:
        yield server
