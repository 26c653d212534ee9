"""Real processes, given the most that they take and more, judged by their peak memory."""

import gzip
import json
import re
import sys
from itertools import repeat
from pathlib import Path

import pytest

from tests.limits.peers import peer
from tests.support import config
from tests.support.waiting import wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MIB = 2**20


def peak_mib(process):
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) // 1024
    print(f"peak of {process.args[:4]}: {peak} MiB")
    return peak


def test_the_api_takes_a_full_batch_and_refuses_more_without_holding_it(system):
    system.configure(providers={"van_a": config.provider("http://127.0.0.1:9", mode="paused")}).start("api")
    idle = peak_mib(system.processes["api"])

    for path in ("/v1/timeouts", "/v1/timeouts/batch", "/v1/callbacks/van_a", "/console/login"):
        assert system.request("POST", path, data=repeat(b" " * MIB, 100)).status_code == 413
    assert peak_mib(system.processes["api"]) < idle + 60

    # Many small values cost far more to check and store than a few long ones.
    fields = {"metadata": {"m": [0] * 3900}, "request": {"r": [0] * 3900}, "order_id": "o" * 200}
    body = json.dumps([system.fields(f"{n:0200}", **fields) for n in range(1000)], separators=(",", ":"))
    assert 15.4 * MIB < len(body) <= 16 * MIB
    response = system.request("POST", "/v1/timeouts/batch", data=body)

    assert [each["status"] for each in response.json()["results"]] == [202] * 1000
    assert peak_mib(system.processes["api"]) < 700


def test_a_worker_outlives_replies_that_inflate_or_never_end(system):
    bomb = gzip.compress(b" " * 64 * MIB) * 16

    def answer(request, _):
        name = request.path.rpartition("/")[2]
        if name.startswith("bomb"):
            return 200, {"content-encoding": "gzip"}, [bomb]
        if name.startswith("endless"):
            return 200, {}, repeat(b" " * 65536)
        said = {"transaction_id": name, "status": "SUCCESS", "amount_minor": 4990, "currency": "EUR"}
        return 200, {}, [json.dumps(said).encode()]

    with peer(answer) as address:
        transports = ("aiohttp", "requests")
        providers = {name: config.provider(f"http://{address}", transport=name) for name in transports}
        system.configure(providers=providers, schedule={"inquiry_delays": ["0s", "5m"]}).start(
            "api", "worker", "beat"
        )
        idle = peak_mib(system.processes["worker"])
        for provider in transports:
            for name in (f"bomb-{provider}", f"endless-{provider}"):
                system.report(name, provider=provider)
                wait_for(lambda name=name: name in system.log("worker"))
                assert "larger than 10 MB" in json.dumps(system.transaction(name)["history"])
                assert system.transaction(name)["state"] == "TIMEOUT"
            system.report(provider, provider=provider)
            system.wait_for_state(provider, "SUCCESS")

    assert peak_mib(system.processes["worker"]) < idle + 100


@pytest.mark.parametrize(
    ("command", "size", "cause"),
    [("import", 2**31 + 1, "2 GiB"), ("reconcile", 2**31 - 1, "1,048,576 characters")],
)
def test_an_oversize_file_or_line_is_refused_under_a_memory_cap(system, command, size, cause):
    system.configure(providers={"van_a": config.provider("http://127.0.0.1:9")})
    with (system.directory / "big.csv").open("wb") as file:
        file.write("transaction_id,amount,currency,status,nöte\n".encode() + b"t,1.00,EUR,SUCCESS,x\n" * 9000)
        file.truncate(size)

    capped = f"ulimit -d {400 * 1024} && exec payments-worker {command} big.csv --provider van_a"
    done = system.run("sh", "-c", capped)

    assert done.returncode != 0
    assert cause in done.stderr
    assert "Traceback" not in done.stderr
