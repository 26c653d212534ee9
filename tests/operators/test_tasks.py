"""Re-driving by task call, through real processes."""

import json

from tests.support import config
from tests.support.waiting import wait_for


def test_operators_redrive_with_celery_call_and_through_flower(system, sandbox):
    system.configure(providers={"van_a": config.provider(sandbox.url)}, schedule={"inquiry_delays": ["1h"]})
    system.start("api", "worker", "flower")
    for each in ("one", "many-1", "many-2"):
        sandbox.seed(each, 4990, "EUR")
        system.report(each, merchant_id=each[:4])

    def apply(task, **body):
        url = f"{system.flower_url}/api/task/async-apply/payments_worker.{task}"
        assert system.http.post(url, json=body, auth=("oncall", config.OPERATOR), timeout=30).ok

    apply("redrive", args=[["one"]])
    apply("redrive_matching")
    apply("redrive_matching", kwargs={"state": "open", "merchnat": "none"})
    wait_for(lambda: system.log("worker").count('"BadInput"') >= 3, timeout=30)
    assert not sandbox.calls()

    apply("redrive_matching", kwargs={"merchant": "many", "actor": "kim", "reason": "the VAN is back"})
    call = ("celery", "-A", "payments_worker", "call", "payments_worker.redrive")
    assert system.run(*call, "--args", json.dumps(["one", "lee"])).returncode == 0
    for each, actor in {"one": "lee", "many-1": "kim", "many-2": "kim"}.items():
        system.wait_for_state(each, "SUCCESS")
        assert [line["actor"] for line in system.transaction(each)["history"] if "actor" in line] == [actor]
