import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import requests
from apprise.plugins.slack import NotifySlack
from pydantic import ValidationError
from structlog.testing import capture_logs

from payments_worker.domain.evidence import Answer, Status
from payments_worker.domain.model import Origin, Queue
from payments_worker.domain.monitoring.alerts import Condition, Rule, Team
from payments_worker.services.inbound import intake
from payments_worker.services.monitoring import liveness, notifications, watch
from payments_worker.services.work import sweep
from payments_worker.settings import Settings
from payments_worker.store import alerts, cases

CONNECTION = "connection_timeouts at van_a"


@pytest.mark.parametrize(
    ("kind", "count", "minutes", "team"), [("connection", 10, 5, "ops"), ("read", 50, 10, "dev")]
)
def test_a_timeout_alert_fires_at_its_count_within_its_window(watched, kind, count, minutes, team):
    watched.storm("early", count - 1, timeout_type=kind)
    watched.storm("other", 1, timeout_type=kind, provider="van_b")
    watched.skip(minutes=minutes, seconds=-5)
    assert f"{kind}_timeouts" not in watched.rules()

    watched.storm("last", 1, timeout_type=kind)
    watched.skip(seconds=3)
    assert (f"{kind}_timeouts", "van_a", team) in watched.alerts()

    watched.skip(seconds=3)
    assert f"{kind}_timeouts" not in watched.rules()


def test_an_import_of_old_timeouts_is_no_storm(watched):
    sent_at = watched.clock.time - timedelta(days=1)
    reports = [watched.fields(f"t{index}", sent_at=sent_at) for index in range(50)]
    intake.report_timeouts(watched.core, reports, origin=Origin.IMPORT)
    watched.tick()

    assert watched.state("t0") == "TIMEOUT"
    assert watched.alerts() == set()


def test_the_first_phantom_success_tells_ops(watched):
    watched.storm("t", 1)
    watched.live(5)

    assert watched.alerts() == {("phantom_success", "van_a", "ops")}


def test_three_fruitless_retries_are_an_emergency_until_the_answer_comes(watched):
    watched.script("t0", inquiries=("error",) * 4)
    watched.storm("t", 1)
    watched.live(200, every=50)
    assert watched.alerts() == set()

    watched.live(40, every=40)
    assert watched.alerts() == {("recovery_failure", "van_a", "emergency")}

    watched.live(350, every=350)
    assert "recovery_failure" not in watched.rules()


def test_a_refused_reversal_fires_until_a_person_closes_its_case(watched):
    watched.script("t0", reversals=("refused",))
    watched.storm("t", 1)
    watched.api.post("/v1/payments/t0/cancel")
    watched.live(5)
    assert ("reversal_failed", "van_a", "emergency") in watched.alerts()

    ids = [each.id for each in cases.list_open(watched.core.database, most=10)]
    cases.close(watched.core.database, ids, "oncall", "Refunded by hand.", watched.clock.time)
    watched.live(5)
    assert "reversal_failed" not in watched.rules()


def test_a_failed_compensation_and_an_undeliverable_event_fire(make_watched):
    events = {"url": "http://gateway", "secret": "whsec_a2V5", "retry_for": "2s"}
    watched = make_watched(providers={"van_a": {"compensate_with": ["van_b"]}}, events=events)
    watched.world.gateway_status = 500
    watched.seed("p:1", status="FAILED", code="91")
    watched.script("p:2", "van_b", decline="51")
    watched.report("p:1", payment_id="p", alternate_requests={"van_b": {"card": "token"}})
    watched.live(10)

    assert ("compensation_failed", "van_b", "emergency") in watched.alerts()
    assert "event_undeliverable" in watched.rules()


def test_a_refused_credential_fires_until_an_inquiry_is_answered(watched):
    watched.storm("t", 1)
    claimed = watched.claim()
    claimed[1][0].result = Answer(Status.NO_ANSWER, credential_refused=True)
    watched.record(claimed)
    watched.tick()
    watched.skip(minutes=6)
    assert ("credential_refused", "van_a", "ops") in watched.alerts()

    watched.live(5)
    assert "credential_refused" not in watched.rules()


def test_silence_is_told_without_beat_but_not_at_start_up(watched):
    def only_the_api_runs(seconds, queues=()):
        for _ in range(seconds // 10):
            watched.clock.time += timedelta(seconds=10)
            liveness.beat(watched.core, queues)
            watch.watch(watched.core)

    watched.tick()
    watched.clock.time += timedelta(days=1)
    only_the_api_runs(50)
    assert watched.alerts() == set()

    only_the_api_runs(30, [each.value for each in Queue])
    assert watched.alerts() == {("sweep_silent", None, "ops")}

    sweep.sweep(watched.core)
    only_the_api_runs(10)
    assert watched.alerts() == set()

    only_the_api_runs(30, [each.value for each in Queue if each is not Queue.FOCUSED])
    summaries = {each.rule: each.summary for each in alerts.firing(watched.core.database)}
    assert summaries["worker_silent"].endswith(" on payments.focused.")

    watched.clock.time += timedelta(hours=1)
    only_the_api_runs(10)
    assert watched.rules() == {"sweep_silent", "worker_silent"}


def test_a_broker_outage_is_not_blamed_on_beat(watched):
    watched.tick()
    for _ in range(8):
        watched.clock.time += timedelta(seconds=10)
        liveness.beat(watched.core, [each.value for each in Queue], has_broker=False)
        watch.watch(watched.core)
    assert watched.alerts() == {("broker_unreachable", None, "ops")}

    watched.live(40)
    assert [each.rule for each in alerts.latest(watched.core.database, 9)] == ["broker_unreachable"]
    assert watched.alerts() == set()


def test_a_storm_sends_its_team_one_alert_and_one_all_clear(make_watched, webhook):
    watched = make_watched(alerts={"teams": {"ops": webhook.url("/ops"), "dev": webhook.url("/dev")}})
    for wave in range(3):
        watched.storm(f"wave{wave}-", 15, timeout_type="connection")
        watched.skip(seconds=5)
    watched.skip(minutes=5)
    watched.skip(seconds=5)

    assert webhook.titles("/ops") == [f"[FIRING] {CONNECTION}", f"[RESOLVED] {CONNECTION}"]
    assert webhook.titles("/dev") == []


def test_a_failed_delivery_is_retried_in_order_and_only_where_it_failed(make_watched, webhook, caplog):
    watched = make_watched(alerts={"teams": {"ops": [webhook.url("/s3cret"), webhook.url("/well")]}})
    webhook.refusing.add("/s3cret")
    watched.storm("t", 10, timeout_type="connection")
    with capture_logs() as logs:
        watched.tick()
    assert watched.api.get("/v1/alerts").json()["alerts"][0]["undelivered"] == 1
    watched.skip(minutes=6)

    webhook.refusing.clear()
    watched.skip(seconds=10)

    expected = [f"[FIRING] {CONNECTION}", f"[RESOLVED] {CONNECTION}"]
    assert webhook.titles("/s3cret") == webhook.titles("/well") == expected
    assert "alert.not_delivered" in str(logs)
    assert "s3cret" not in str(logs) + caplog.text + repr(watched.settings)


def test_many_beats_at_once_send_one_message_and_an_emergency_reaches_ops(make_world, webhook):
    core = make_world(alerts={"teams": {"ops": webhook.url("/ops")}}).core
    condition = Condition(Rule.RECOVERY_FAILURE, "van_a", Team.EMERGENCY, "One is unresolved.", 1)

    def beat(_):
        alerts.reconcile(core.database, [condition], notifications.destinations(core), core.clock.now())
        notifications.deliver(core)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(beat, range(6)))

    assert webhook.titles("/ops") == ["[FIRING] recovery_failure at van_a"]


def test_news_replaces_the_pagerduty_incident_and_the_all_clear_resolves_it(make_watched, monkeypatch):
    sent = []

    def send(_adapter, request, **_):
        sent.append(json.loads(request.body))
        response = requests.Response()
        response.status_code, response._content = 202, b"{}"
        return response

    monkeypatch.setattr(requests.Session, "send", send)
    teams = {"emergency": "pagerduty://routing@key"}
    watched = make_watched(alerts={"teams": teams, "connection_timeouts": {"team": "emergency"}})
    for prefix in ("first", "more"):
        watched.storm(prefix, 10, timeout_type="connection")
        watched.skip(seconds=5)
    watched.skip(minutes=6)

    assert [each["event_action"] for each in sent] == ["trigger", "resolve"] * 2
    assert len({each["dedup_key"] for each in sent}) == 1


def test_slack_gets_an_incoming_webhooks_request(make_watched, webhook, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", f"http://127.0.0.1:{webhook.server_port}/services")
    watched = make_watched(alerts={"teams": {"ops": "https://hooks.slack.com/services/T000/B000/XXXX"}})
    watched.storm("t", 10, timeout_type="connection")
    watched.tick()

    ((path, message),) = webhook.messages
    assert path == "/services/T000/B000/XXXX"
    assert message["attachments"][0]["title"] == f"[FIRING] {CONNECTION}"
    assert alerts.count_undelivered(watched.core.database) == 0


def test_one_key_of_a_rule_can_be_set_alone(monkeypatch):
    monkeypatch.setenv("PAYMENTS_WORKER_ALERTS__READ_TIMEOUTS__COUNT", "7")
    monkeypatch.setenv("PAYMENTS_WORKER_ALERTS__TEAMS__DEV", "json://127.0.0.1/hook")

    settings = Settings().alerts

    assert (settings.read_timeouts.count, settings.read_timeouts.within) == (7, timedelta(minutes=10))
    assert settings.teams.addresses(Team.DEV) == ["json://127.0.0.1/hook"]


def test_a_bad_address_stops_start_up_without_being_quoted(caplog):
    with pytest.raises(ValidationError, match="address 1 is not an Apprise URL") as raised:
        Settings(alerts={"teams": {"ops": "nonsense://s3cret"}})

    assert "s3cret" not in str(raised.value) + caplog.text
