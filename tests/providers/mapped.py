"""Helpers for tests of the http adapter."""

import json
import re
import tomllib
from pathlib import Path

from payments_worker.providers.registry import load_providers
from payments_worker.settings import Settings
from payments_worker.transport.messages import Reply

ROOT = Path(__file__).parents[2]
BASE_URL = "https://provider.example"
SECRET = "whsec_c2VjcmV0"


def load(**section):
    return load_providers(Settings(providers={"van": {"base_url": BASE_URL, **section}}))["van"]


def load_example(name, **changes):
    text = (ROOT / f"config/providers/{name}.toml").read_text()
    return load(**tomllib.loads(text)["providers"][name] | changes)


def snippets(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs/providers" / page).read_text(), re.DOTALL)


def reply(body, status=200, **headers):
    return Reply(status, headers, body if isinstance(body, bytes) else json.dumps(body).encode())
