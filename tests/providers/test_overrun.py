"""A blocking send that overruns may leave at any time, and the rules know it."""

import pytest

from payments_worker.domain.model import TimeoutType
from payments_worker.transport.messages import NoReply


@pytest.mark.parametrize("may_still_leave", [True, False])
def test_a_send_that_could_not_be_stopped_gets_a_case_when_its_key_expires(make_world, may_still_leave):
    world = make_world(providers={"van_a": {"idempotency_window": "1h"}})
    lost, serve = NoReply(TimeoutType.READ, "timed out"), world._serve
    lost.may_still_leave = may_still_leave
    world._serve = lambda request: lost if request.url.endswith("/transactions") else serve(request)
    world.report("t1", idempotency_key="t1", request={"card": "tok_1"})

    world.run(hours=2)

    assert (("t1", "send_unrecorded") in world.cases()) is may_still_leave
