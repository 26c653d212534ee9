"""A console on the simulated world, and visitors who are signed in to it."""

import pytest

from tests.console.visitors import Visitor
from tests.support import config


@pytest.fixture
def operator(world):
    return Visitor(world).signed_in(config.OPERATOR)


@pytest.fixture
def viewer(world):
    return Visitor(world).signed_in(config.VIEWER)
