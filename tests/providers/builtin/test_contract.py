import tomllib

import pytest
from msgspec.structs import replace

from payments_worker.providers.contract import AdapterContract
from payments_worker.providers.registry import load_providers
from payments_worker.settings import ConfigurationError, Settings
from tests.providers.builtin.adyen_double import AdyenDouble
from tests.providers.builtin.portone_double import PortOneDouble
from tests.providers.builtin.stripe_double import StripeDouble
from tests.providers.builtin.support import BASE_URL, ROOT, configured
from tests.providers.builtin.toss_double import TossDouble

NAMES = ["stripe", "toss", "portone", "adyen"]


class Contract(AdapterContract):
    def build(self):
        double = self.double_class()
        return double.adapter, double


class TestStripe(Contract):
    double_class = StripeDouble


class TestStripeWhileSearchLags(Contract):
    def double_class(self):
        double = StripeDouble()
        double.search_lags = True
        return double


class TestToss(Contract):
    double_class = TossDouble


class TestPortOne(Contract):
    double_class = PortOneDouble


class TestAdyen(Contract):
    def double_class(self):
        double = AdyenDouble(capture="later")
        reverse = double.adapter.reverse

        def reverse_as_announced(charge):
            # Only its pspReference can undo a captured payment. The rules have that from its webhook.
            announced = next((each["psp"] for each in double.of(charge)), None)
            return reverse(replace(charge, provider_reference=charge.provider_reference or announced))

        double.adapter.reverse = reverse_as_announced
        return double


@pytest.mark.parametrize("name", NAMES)
def test_example_configuration_loads_with_its_secrets_from_the_environment(name, monkeypatch):
    text = (ROOT / "config" / "providers" / f"{name}.toml").read_text()
    for word in text.split():
        if word.startswith("PAYMENTS_WORKER_"):
            monkeypatch.setenv(word, "abcd1234")
    values = tomllib.loads(text)
    values["providers"][name]["base_url"] = BASE_URL

    assert type(load_providers(Settings(**values))[name]).__name__.lower() == f"{name}adapter"


@pytest.mark.parametrize("name", NAMES)
def test_a_missing_api_key_is_refused_by_name(name):
    with pytest.raises(ConfigurationError, match=r"providers\.double\.api_key"):
        configured(name)


@pytest.mark.parametrize("double_class", [StripeDouble, TossDouble, PortOneDouble, AdyenDouble])
def test_a_wrong_api_key_is_reported_as_such(double_class):
    double = double_class(api_key="wrong")
    transaction = double.transaction("order-000001")

    assert double.send(transaction).credential_refused
    assert double.reverse(transaction).credential_refused
