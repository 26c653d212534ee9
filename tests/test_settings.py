from datetime import timedelta

import pytest

from payments_worker.providers.registry import load_providers
from payments_worker.settings import ConfigurationError, load_settings

PROVIDER = '[providers.van_a]\nbase_url = "https://van-a.example"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    def from_text(text, encoding="utf-8", **environment):
        (tmp_path / "config.toml").write_text(text, encoding)
        for name, value in (environment | {"PAYMENTS_WORKER_CONFIG": str(tmp_path / "config.toml")}).items():
            monkeypatch.setenv(name, value)
        settings = load_settings()
        return settings, load_providers(settings)

    return from_text


def test_the_environment_wins_over_the_file_key_by_key(load):
    settings, adapters = load(
        '[tokens]\ngateway = "file"\noperator = { oncall = ["new", "old"] }\n' + PROVIDER,
        encoding="utf-8-sig",
        PORT="9001",
        PAYMENTS_WORKER_SECRET_KEY="12345",
        PAYMENTS_WORKER_TOKENS__GATEWAY='["one", "two"]',
        PAYMENTS_WORKER_TOKENS__VIEWER__SUPPORT="67890",
        PAYMENTS_WORKER_SCHEDULE__INQUIRY_DELAYS='["0s", "1s"]',
        PAYMENTS_WORKER_PROVIDERS__VAN_A__API_KEY="123456",
        PAYMENTS_WORKER_PROVIDERS__VAN_A__MAX_IN_FLIGHT="7",
    )

    assert [token for token, _, _ in settings.tokens.holders()] == ["one", "two", "new", "old", "67890"]
    assert (settings.port, settings.secret_key[0].get_secret_value()) == (9001, "12345")
    provider = adapters["van_a"].settings
    assert (provider.max_in_flight, provider.api_key[0].get_secret_value()) == (7, "123456")
    assert provider.schedule.inquiry_delays == (timedelta(0), timedelta(seconds=1))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("secretkey = 'hunter2'", "secretkey: unknown setting"),
        ("[schedule]\nfocus_after = 600", "schedule.focus_after"),
        ("[schedule]\nsweep_every = '0s'", "schedule.sweep_every"),
        ("[events]\nurl = 'https://gateway.example'", "events: url needs secret"),
        ("[tokens]\ngateway = 'hunter2'\nviewer = { support = 'hunter2' }", "tokens"),
        ("database_url = 'mysql://root:hunter2@db'", "database_url"),
        ("database_url = 'postgres://root@db:hunter2/x'", "database_url: its port"),
        ("redis_url = 'redis://:hunter2/@cache'", "redis_url: its port"),
        (PROVIDER + "read_timout = '1s'", "providers.van_a.read_timout"),
        (PROVIDER + "rate_limit = 'fast'", "providers.van_a.rate_limit"),
        (PROVIDER + "not_found_after = '8d'", "not_found_after"),
        ("[tokens", "not TOML"),
    ],
)
def test_a_bad_setting_stops_start_up_by_name_and_shows_no_secret(load, text, named):
    with pytest.raises(ConfigurationError, match=named) as raised:
        load(text)

    assert "hunter2" not in str(raised.value)
