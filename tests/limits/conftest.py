import pytest

from tests.limits.fuzzing import SCALE


def pytest_collection_modifyitems(config, items):
    """More inputs need more time."""
    if SCALE > 1:
        for item in items:
            if item.nodeid.startswith("tests/limits/"):
                item.add_marker(pytest.mark.timeout(float(config.getini("timeout")) * SCALE))
