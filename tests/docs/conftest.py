import pytest

from tests.adoption.conftest import served
from tests.docs.terminal import Terminal
from tests.operators.conftest import make_cli

__all__ = ["make_cli", "served"]


@pytest.fixture
def terminal(tmp_path, monkeypatch):
    return Terminal(tmp_path, monkeypatch)
