"""The settings that the pages show load, and take effect."""

import os
import re
import tomllib
from pathlib import Path

import pytest
import requests
import yaml

from payments_worker.providers.registry import load_providers
from payments_worker.settings import load_settings
from tests.support import config
from tests.support.pages import README, ROOT, snippets, spans, text_of

PAGES = [README, "configuration.md", "deployment.md", "monitoring.md", "operations.md", "runbook.md"]
PAGES += ["states.md", "integration.md"]


def loaded():
    settings = load_settings()
    adapters = load_providers(settings)
    return settings.model_copy(update={"providers": {name: each.settings for name, each in adapters.items()}})


def assert_taken(shown, settings):
    for key, value in shown.items():
        assert key in getattr(settings, "model_fields_set", settings), key
        if isinstance(value, dict):
            assert_taken(value, settings[key] if isinstance(settings, dict) else getattr(settings, key))


@pytest.mark.parametrize(
    "block", [pytest.param(each, id=page) for page in PAGES for each in snippets(page, "toml")]
)
def test_a_toml_block_loads(block, terminal):
    Path("payments-worker.toml").write_text(block)
    terminal.export(PAYMENTS_WORKER_EVENTS__SECRET=config.EVENTS_SECRET)

    assert_taken(tomllib.loads(block), loaded())


def test_each_variable_changes_a_setting(terminal):
    terminal.type("payments-worker init")
    for line in "".join(snippets("configuration.md", "sh")).splitlines():
        before = loaded()
        terminal.type(line)
        assert loaded() != before, line


def test_rotating_puts_a_new_secret_before_the_old(terminal):
    terminal.type("payments-worker init\n", *snippets("integration.md", "sh", "Before you start"))
    old = loaded()

    terminal.type(*snippets("operations.md", "sh", "Rotating secrets"))

    new = loaded()
    for before, after in ((old.tokens.gateway, new.tokens.gateway), (old.events.secret, new.events.secret)):
        assert after[1:] == before != after[:1]
    assert old.tokens.gateway[0].get_secret_value() == os.environ["PAYMENTS_WORKER_TOKEN"]


def test_the_scrape_configuration_gets_metrics(served):
    (shown,) = snippets("monitoring.md", "yaml")
    shown = shown.replace("A-VIEWER-TOKEN", config.VIEWER).replace("127.0.0.1:8000", served.url[7:])
    prometheus = yaml.safe_load(shown)
    (job,) = prometheus["scrape_configs"]
    (target,) = job["static_configs"][0]["targets"]
    assert f"http://{target}" == served.url
    served.report("t-1")

    reply = requests.get(f"{served.url}/metrics", headers=config.bearer(job["authorization"]["credentials"]))

    assert 'payments_worker_open_transactions{provider="van_a"} 1' in reply.text
    assert [(ROOT / "config" / each).exists() for each in prometheus["rule_files"]] == [True]


def test_the_call_counts_shown_are_taken(world):
    (body,) = [each for each in spans(text_of("monitoring.md")) if re.match(r'{.*"calls"', each)]

    assert world.api.post("/v1/call-counts", content=body).is_success
