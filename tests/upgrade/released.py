"""Runs inside a copy of the released commit, with its code and its test helpers.

python released.py STEP DATABASE_URL REDIS_URL prints what that release's API showed, as JSON.
"""

import json
import sys
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import structlog

from payments_worker.domain.model import State
from payments_worker.services.operating import operators
from payments_worker.services.settlement.reading import FileReport
from payments_worker.services.settlement.reconcile import calendar_of, reconcile
from payments_worker.store import migrations
from tests.support.world import World


def store(world):
    """A day's traffic, stopped with something of every sort under way."""
    for name in ("paid", "listed", "twice", "refunded", "bounced", "cancelled", "p:1"):
        world.seed(name)
        world.report(name, payment_id=name.partition(":")[0])
    world.seed("refund", kind="refund", amount_minor=1000)
    world.report("refund", kind="refund", amount_minor=1000, original_transaction_id="refunded")
    world.seed("less", amount_minor=600)
    world.report("less", amount_minor=1000)
    world.seed("sub:1", status="FAILED", code="51")
    world.report("sub:1", payment_id="sub", renewal=True, request={"card": "tok"})
    for name in ("no_record", "reopened", "guessed"):
        world.report(name)
    world.report("transfer", kind="transfer")
    world.run(minutes=11)
    world.callback("reopened", "PROCESSING")
    world.callback("bounced", "FAILED")
    operators.resolve(world.core, ["guessed"], State.SUCCESS, "oncall", "by phone")
    with TemporaryDirectory() as folder:
        path, rows = Path(folder, "day.csv"), ("listed,49.90", "listed,-1.00", "twice,49.90", "twice,49.90")
        path.write_text(
            "transaction_id,amount,currency,date\n" + "".join(f"{row},EUR,2027-01-04\n" for row in rows)
        )
        layout = world.core.adapters["van_a"].settings.settlement
        reconcile(world.core, "van_a", FileReport(path, layout, calendar_of(world.core, "van_a")))
    cursor = world.api.get("/v1/events", params={"limit": 5}).json()["next"]
    world.api.post("/v1/payments/cancelled/cancel")
    world.report("p:2", payment_id="p")
    world.callback("p:2", "SUCCESS")
    world.report("open", request={"card": "tok"}, idempotency_key="its key", timeout_type="connection")
    world.report("huge", metadata={"n": -(10**4299)})
    world.callback("early", "SUCCESS")
    world.attempt("gate", {"Idempotency-Key": "click"}, provider="van_a")
    names = [name for (name,) in world.core.database.run("SELECT id FROM payments_worker.transactions")]
    return {
        "now": world.clock.time.isoformat(),
        "cursor": cursor,
        "events": [
            {key: each[key] for key in ("id", "type", "sequence")}
            for each in world.api.get("/v1/events", params={"after": cursor}).json()["events"]
        ],
        "transactions": {
            name: world.api.get(f"/v1/transactions/{name}").json() for name in names if name != "huge"
        },
        "cases": world.api.get("/v1/cases").json()["cases"],
    }


def go_on(world):
    """After `migrate`, and after a newer process has written the payment `paid`."""
    world.clock.time += timedelta(minutes=12)
    return {
        "new report": world.api.post("/v1/timeouts", json=world.fields("late")).status_code,
        "its own payment": world.tell("transfer", "SUCCESS").json()["state"],
        "a newer one's payment": world.api.post("/v1/payments/paid/cancel").status_code,
    }


def storm(database_url, redis_url, payments, ticks):
    """The released simulator, stopped in the middle."""
    from tests.simulator.episode import Episode
    from tests.simulator.sorts import MIXES

    def stop(episode):
        if episode.counts["ticks"] >= int(ticks):
            raise StopIteration

    episode = Episode(database_url, redis_url, 1, int(payments), MIXES["harsh"])
    try:
        episode.run(stop)
    except StopIteration:
        return episode.counts


if __name__ == "__main__":
    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    step, *arguments = sys.argv[1:]
    if step == "go_on":
        migrations.migrate = lambda database: None
    if step == "storm":
        print(json.dumps(storm(*arguments)))
    else:
        world = World(*arguments[:2], **json.loads(arguments[2]))
        # The gateway is down, so every event is still to be delivered.
        world.gateway_status = 503
        print(json.dumps({"store": store, "go_on": go_on}[step](world)))
