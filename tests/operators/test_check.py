import json

import pytest
from click.testing import CliRunner

from payments_worker.cli import main
from payments_worker.launcher.embedded import free_port
from tests.support import config


@pytest.fixture
def reachable(sandbox):
    return {name: {"base_url": sandbox.url} for name in ("van_a", "van_b")}


def found(document, level):
    return {each["name"]: each["detail"] for each in document["checks"] if each["level"] == level}


def test_check_reaches_everything_and_makes_no_call(make_cli, sandbox, reachable):
    cli = make_cli(providers=reachable, events={"url": sandbox.url, "secret": config.EVENTS_SECRET})
    document = cli.json("check")
    assert {"postgresql", "redis", "broker", "providers.van_a", "events"} <= set(found(document, "ok"))
    assert not sandbox.calls()
    assert "tokens" not in found(document, "warning")
    # The tests' PostgreSQL is not durable.
    assert "fsync is off" in cli("check", "--strict", status=1).stdout


def test_each_failure_says_what_to_do_and_shows_no_password(make_cli, sandbox):
    closed, not_tls = f"127.0.0.1:{free_port()}", sandbox.url.replace("http:", "https:")
    providers = {"van_a": {"base_url": f"http://{closed}"}, "van_b": {"base_url": not_tls}}
    cli = make_cli(providers=providers, broker_url=f"redis://user:hunter2@{closed}")
    document = cli.json("check", status=1)
    failed = found(document, "failed")
    assert set(failed) == {"broker", "providers.van_a", "providers.van_b"}
    assert "BROKER_URL" in failed["broker"]
    assert "providers.van_a.base_url" in failed["providers.van_a"]
    assert "TLS" in failed["providers.van_b"]
    assert "hunter2" not in json.dumps(document)


def test_missing_tables_fail_one_check_and_the_rest_still_run(make_cli, reachable):
    cli = make_cli(providers=reachable)
    cli.world.core.database.run("DROP SCHEMA payments_worker CASCADE")
    document = cli.json("check", status=1)
    assert "migrate" in found(document, "failed")["postgresql"]
    assert "broker" in found(document, "ok")


def test_check_warns_of_what_will_bite(make_cli, make_world, reachable):
    before = make_world(
        providers={"gone": config.provider("http://gone"), "van_a": {"idempotency_window": "1d"}}
    )
    before.report("orphan", provider="gone")
    before.report("sealed", request={"card": "x"})
    providers = config.merged(reachable, {"van_a": {"idempotency_window": "1d"}})
    cli = make_cli(providers=providers, secret_key=[], tokens={"gateway": []})
    text = cli("check").stdout
    for warning in ("no gateway token", "Set secret_key", "no longer configured: 1", "(1 open)"):
        assert warning in text
    assert cli.listed("--provider", "gone") == ["orphan"]


def test_a_bad_configuration_is_a_failed_check_that_names_the_key(tmp_path):
    (tmp_path / "c.toml").write_text('[retention]\npayments_after = "7d"')
    result = CliRunner().invoke(
        main, ["check", "--json"], env={"PAYMENTS_WORKER_CONFIG": str(tmp_path / "c.toml")}
    )
    assert result.exit_code == 1
    assert (
        'retention.payments_after: write at least "90d"'
        in found(json.loads(result.stdout), "failed")["configuration"]
    )
