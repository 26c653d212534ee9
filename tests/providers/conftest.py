import json
from datetime import datetime, timedelta

import pytest

from payments_worker.services.inbound import intake
from tests.providers.mapped import example, snippets


@pytest.fixture
def follow(make_world):
    """Reports the page's example, to the example configuration with a double in the provider's place."""

    def follow(name, double, changes=(), **secrets):
        world = make_world(providers={name: example(name, **secrets)})
        serve = world._serve
        world._serve = lambda request: (serve if "//gateway" in request.url else double.handle)(request)
        (report,) = map(json.loads, snippets(f"{name}.md", "json"))
        world.clock.time = datetime.fromisoformat(report["sent_at"]) + timedelta(seconds=30)
        (receipt,) = intake.report_timeouts(world.core, [report | dict(changes)])
        assert receipt.verdict is intake.Verdict.ACCEPTED, receipt.detail
        return world

    return follow
