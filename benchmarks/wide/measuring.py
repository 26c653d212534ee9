"""What the measures share. A measure takes a new rig and a size, and yields labels with their figures."""

import time
from contextlib import contextmanager
from typing import NamedTuple

from payments_worker.runtime.broker import create_app
from tests.support import config

from ..rig import expect
from ..tables import UNHURRIED, Group, fill


class Figure(NamedTuple):
    count: int
    seconds: float
    megabytes: float | None = None


def timed(count, work):
    began = time.monotonic()
    work()
    return Figure(count, time.monotonic() - began)


def configure(rig, url=None, provider=None, **settings):
    """Two providers, at `url` or else at an instant one."""
    each = config.provider(url or rig.start_provider(0), max_in_flight=400, **provider or {})
    base = {"providers": {"van_a": each, "van_b": each}, "schedule": UNHURRIED}
    return rig.configure(**config.merged(base, settings))


def given(rig, template, count, *ages):
    """Fills the tables, and gives the ids."""
    fill(rig, Group(count, {template: 1}, *ages))
    return [each for (each,) in rig.sql("SELECT id FROM payments_worker.transactions")]


def expect_state(rig, state, count):
    expect(rig.count(f"transactions WHERE state = '{state}'"), count, state)


def wait_until(done, count, meanwhile=lambda: None, seconds_max=180):
    deadline = time.monotonic() + seconds_max
    while (found := done()) < count and time.monotonic() < deadline:
        meanwhile()
        time.sleep(0.05)
    expect(found, count, "done")


def wait_for_rows(rig, rows, count, meanwhile=lambda: None):
    with rig.counter() as counter:
        wait_until(lambda: counter(f"SELECT count(*) FROM payments_worker.{rows}"), count, meanwhile)


@contextmanager
def publisher(rig):
    with rig.core() as core, create_app(core.settings, publish_only=True) as app:
        yield app
