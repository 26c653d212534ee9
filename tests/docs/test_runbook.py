"""Where the runbook says to `resolve` a case, doing so records the outcome and ends the case."""

import re
from functools import partial

from tests.support.pages import spans, text_of


def succeeded(world, name, payment_id=None, **fields):
    world.seed(name, **fields)
    world.report(name, payment_id=payment_id or name, **fields)
    world.tell(name, "SUCCESS", **{key: fields[key] for key in fields.keys() - {"kind"}})


def cancelled(world, name, **fields):
    succeeded(world, name, **fields)
    world.api.post(f"/v1/payments/{name}/cancel")


def paid_twice(world, name):
    succeeded(world, f"before-{name}", f"payment-{name}", amount_minor=5000)
    succeeded(world, name, f"payment-{name}")


def reversed_for_being_late(world, name, fault):
    world.script(name, reversals=(fault,), repeat_last=True)
    world.report(name)
    world.tell(name, "FAILED", code="91")
    world.seed(name)
    world.tell(name, "SUCCESS")


def paid_otherwise(world, name, **money):
    world.seed(name, **money)
    world.report(name)


def returned(world, name):
    succeeded(world, name)
    world.script(name, inquiries=("failed",), repeat_last=True)
    world.tell(name, "FAILED", code="05")


def approved_twice(world, name):
    world.report(name)
    for reference in "AB":
        world.tell(name, "SUCCESS", provider_reference=reference)


# How a transaction comes to have each case.
STORIES = {
    "paid_twice": paid_twice,
    "duplicate": approved_twice,
    "reversal_impossible": partial(cancelled, kind="transfer"),
    "reversal_refused": partial(reversed_for_being_late, fault="refused"),
    "reversal_unconfirmed": partial(reversed_for_being_late, fault="error"),
    "reversal_withheld": partial(cancelled, provider="van_b"),
    "focused": lambda world, name: world.report(name, kind="transfer"),
    "amount_mismatch": partial(paid_otherwise, amount_minor=1),
    "currency_mismatch": partial(paid_otherwise, currency="USD"),
    "failed_after_success": returned,
}


def remedies():
    cases = text_of("runbook.md").partition("## Alerts")[0]
    for reasons, advice in re.findall(r"^\| (`.*?`) \|.*\| (.*`resolve.*) \|$", cases, re.M):
        for reason in spans(reasons):
            for outcome in re.findall(r"--as (\w+)", advice) or ["success"]:
                yield f"{reason}-as-{outcome}", reason, outcome


def test_each_resolution_ends_its_case(make_cli):
    cli = make_cli(providers={"van_a": {"late_success": "reverse"}, "van_b": {"mode": "observe"}})
    world = cli.world
    assert {reason for _, reason, _ in remedies()} == STORIES.keys()
    for name, reason, _ in remedies():
        STORIES[reason](world, name)
    world.run(minutes=11)

    for name, reason, outcome in remedies():
        assert (name, reason) in world.cases()
        is_new_state = world.state(name) != outcome.upper()
        cli("resolve", name, "--as", outcome, "--reason", "as the runbook says")
        # As the runbook's opening says, only a new state closes cases by itself.
        for case in [] if is_new_state else cli.json("cases")["cases"]:
            if case["transaction_id"] == name:
                cli("cases", "close", case["id"], "--reason", "kept")
    world.run(minutes=1)

    assert {name: world.state(name) for name, *_ in remedies()} == {
        name: outcome.upper() for name, _, outcome in remedies()
    }
    assert world.cases() == []
