import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from payments_worker.settings import Settings
from tests.support import config

CONFIG = Path(__file__).parents[2] / "config"
RULES, DASHBOARD = CONFIG / "prometheus-rules.yml", CONFIG / "grafana-dashboard.json"


def scrape(world):
    text = world.api.get("/metrics", headers=config.bearer(config.VIEWER)).text
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


@pytest.fixture
def busy(watched):
    watched.storm("paid", 3)
    watched.storm("lost", 1, arrived=False, timeout_type="socket")
    watched.script("lost0", inquiries=("error",), repeat_last=True)
    watched.live(660, every=660)
    return watched


def test_metrics_need_a_token(world):
    assert world.api.get("/metrics", headers={"Authorization": ""}).status_code == 401


def test_another_process_serves_what_this_one_counted(busy, make_world):
    other = make_world()
    other.clock.time = busy.clock.time

    values = {
        (each.name.removeprefix("payments_worker_"), *each.labels.values()): each.value
        for each in scrape(other)
    }

    assert values["timeouts_total", "van_a", "read"] == 3
    assert values["timeouts_total", "van_b", "read"] == 0
    assert values["phantom_successes_total", "van_a"] == values["recovery_seconds_count", "van_a"] == 3
    assert values["call_failures_total", "server_error", "van_a"] == 5
    assert values["at_stake_minor", "EUR", "van_a"] == 4990
    assert values["oldest_focused_seconds", "van_a"] == 660


def test_the_rules_and_the_dashboard_name_only_metrics_and_labels_that_are_served(busy):
    served = {each.name: set(each.labels) for each in scrape(busy)}
    panels = json.loads(DASHBOARD.read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    text = "\n".join([RULES.read_text(), *queries])

    used = re.findall(r"(payments_worker_\w+)(?:\{(.*?)\})?", text)

    assert len(used) > 30
    for name, selector in used:
        assert set(re.findall(r'(\w+)=~?"', selector)) <= served[name], name


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not installed")
def test_promtool_accepts_the_rules_the_queries_and_a_scrape(busy, tmp_path):
    panels = json.loads(DASHBOARD.read_text())["panels"]
    queries = [re.sub(r"\$__\w+", "5m", target["expr"]) for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{index}", "expr": query} for index, query in enumerate(queries)]
    (tmp_path / "queries.yml").write_text(json.dumps({"groups": [{"name": "queries", "rules": rules}]}))

    subprocess.run(["promtool", "check", "rules", RULES, tmp_path / "queries.yml"], check=True)
    subprocess.run(["promtool", "check", "metrics"], input=busy.api.get("/metrics").content, check=True)


def test_the_manuals_settings_load_and_show_the_real_defaults(make_world):
    snippets = re.findall(r"```toml\n(.*?)```", (CONFIG.parent / "docs/monitoring.md").read_text(), re.S)

    settings = make_world(**config.merged(*map(tomllib.loads, snippets))).settings

    assert (settings.health, settings.breaker) == (Settings().health, Settings().breaker)
