"""Every adapter starts with no credentials of its own, and takes a merchant's."""

import tomllib

import pytest

from payments_worker.providers.credentials import credential_keys
from payments_worker.providers.registry import load_account, load_providers
from payments_worker.settings import ConfigurationError, Settings
from tests.support.pages import ROOT

SHIPPED = sorted((ROOT / "config" / "providers").glob("*.toml"))


def configured(**section):
    return Settings(providers={"p": {"per_merchant": True, "base_url": "https://p.example", **section}})


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_each_shipped_provider_starts_without_credentials(path):
    for section in tomllib.loads(path.read_text())["providers"].values():
        assert load_providers(configured(**section))["p"].settings.per_merchant


@pytest.mark.parametrize(
    ("adapter", "keys"),
    [
        ("stripe", {"account"}),
        ("adyen", {"merchant_account"}),
        ("toss", set()),
        ("portone", {"store_id"}),
        (
            "http",
            {
                "secrets",
                "basic_auth.username",
                "basic_auth.password",
                "oauth.client_id",
                "oauth.client_secret",
            },
        ),
    ],
)
def test_an_account_holds_secrets_and_names_but_no_address(adapter, keys):
    settings = load_providers(configured(adapter=adapter))["p"].settings

    assert set(credential_keys(type(settings))) == {"api_key", "callback_secret"} | keys


def test_a_key_that_the_account_lacks_is_never_taken_from_the_configuration():
    adyen = configured(adapter="adyen", api_key="ours", merchant_account="Ours", callback_secret="00")
    oauth = configured(
        oauth={"token_url": "https://p.example/token", "client_id": "ours", "client_secret": "ours"}
    )

    with pytest.raises(ConfigurationError, match=r"^merchant_account: Field required"):
        load_account(adyen, "p", {"api_key": "theirs", "callback_secret": "11"})
    with pytest.raises(ConfigurationError, match=r"^oauth\.client_secret: Field required"):
        load_account(oauth, "p", {"oauth": {"client_id": "theirs"}})
    theirs = load_account(oauth, "p", {"oauth": {"client_id": "theirs", "client_secret": "s"}}).settings.oauth
    assert (theirs.client_id, theirs.token_url) == ("theirs", "https://p.example/token")
