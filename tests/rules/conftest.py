import pytest


@pytest.fixture
def with_van_a(make_world):
    return lambda **settings: make_world(providers={"van_a": settings})
