"""Helpers for tests of the http adapter."""

import json
import tomllib

from payments_worker.providers.registry import load_providers
from payments_worker.settings import Settings
from payments_worker.transport.messages import Reply
from tests.support import config, pages
from tests.support.pages import ROOT

BASE_URL = "https://provider.example"
SECRET = "whsec_c2VjcmV0"


def load(**section):
    return load_providers(Settings(providers={"van": {"base_url": BASE_URL, **section}}))["van"]


def load_example(name, **changes):
    return load(**example(name, **changes))


def example(name, **changes):
    text = (ROOT / f"config/providers/{name}.toml").read_text()
    return config.merged(tomllib.loads(text)["providers"][name], changes)


def snippets(page, language):
    return pages.snippets(f"providers/{page}", language)


def reply(body, status=200, **headers):
    return Reply(status, headers, body if isinstance(body, bytes) else json.dumps(body).encode())
