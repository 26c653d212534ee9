"""The light distribution, built and installed as the page says, in an environment of its own."""

import json
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version

import pytest

from tests.support.pages import ROOT, text_of

PROGRAM = """
import celery, sqlalchemy, payments_worker
from payments_worker.testing import FakeClient, signed_event

client = FakeClient()
client.server.resolve("p:1", "SUCCESS")
with client.pay(payment_id="p", amount_minor=1, currency="EUR", method_fingerprint="card", wait=1):
    raise TimeoutError
event = payments_worker.verify_event(*signed_event(client.server.events[-1], "whsec_a2V5"), "whsec_a2V5")
print(celery.__version__[:3], sqlalchemy.__version__[:3], event["type"])
"""


def test_the_two_distributions_have_one_version():
    light = tomllib.loads((ROOT / "packaging/client/pyproject.toml").read_text())
    assert light["project"]["version"] == version("payments-worker")


@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv, and the package index")
def test_it_installs_from_git_in_few_packages_and_verifies_an_event_beside_old_pins(tmp_path):
    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    repository, python = tmp_path / "repository", str(tmp_path / "env/bin/python")
    for folder in ("packaging", "payments_worker"):
        junk = shutil.ignore_patterns("__pycache__", "build", "*.egg-info")
        shutil.copytree(ROOT / folder, repository / folder, symlinks=True, ignore=junk)
    for command in ("init", "add .", "commit --no-gpg-sign -m test"):
        run(
            "git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@invalid", *command.split()
        )
    oldest = subprocess.run(
        ["uv", "python", "find", "--no-project", "3.10"], cwd=tmp_path, capture_output=True
    )
    run("uv", "venv", "env", "--python", oldest.stdout.decode().strip() or sys.executable)
    install = ("uv", "pip", "install", "--python", python)

    run(*install, f"payments-worker-client @ git+{repository.as_uri()}#subdirectory=packaging/client")
    packages = json.loads(run("uv", "pip", "list", "--python", python, "--format", "json"))
    run(*install, "celery==5.3.*", "sqlalchemy==1.4.*")
    run("uv", "pip", "check", "--python", python)

    assert len(packages) <= 10
    assert f"comes to {len(packages)} packages" in text_of("client.md")
    assert run(python, "-I", "-c", PROGRAM).split() == ["5.3", "1.4", "transaction.succeeded"]
