"""The pages name everything that the product has, and nothing that it lacks."""

import re

import pytest
from pydantic import BaseModel

from payments_worker.cli import COMMANDS, main
from payments_worker.domain.cases import CaseReason
from payments_worker.domain.monitoring.alerts import Rule
from payments_worker.settings import Settings
from payments_worker.settings.provider import ProviderSettings
from tests.support.pages import DOCS, PAGES, ROOT, text_of

EVERYTHING = "\n".join(map(text_of, PAGES))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    page = DOCS / page
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()

    assert [page for page in DOCS.rglob("*.md") if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_runbook_has_an_entry_for_every_case_and_alert():
    cases, alerts = (DOCS / "runbook.md").read_text().split("## Alerts")

    for names, section in ((CaseReason, cases), (Rule, alerts)):
        entries = " ".join(re.findall(r"^\| (`.*?`) \|", section, re.M))
        assert set(re.findall(r"`(\w+)`", entries)) == set(names)


def keys(section):
    for name, field in section.model_fields.items():
        yield name
        for kind in getattr(field.annotation, "__args__", [field.annotation]):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from keys(kind)


def test_every_setting_and_command_is_documented():
    assert [key for key in {*keys(Settings), *keys(ProviderSettings)} if key not in EVERYTHING] == []
    assert [name for name in COMMANDS if not re.search(rf"(`|payments-worker ){name}\b", EVERYTHING)] == []


def test_every_option_shown_with_a_command_exists():
    lines = re.findall(r"payments-worker ([a-z]+ [^`\n#|&]*)", EVERYTHING.replace("\\\n", ""))
    checked = 0
    for name, *words in (each.split() for each in lines if each.split()[0] in COMMANDS):
        command = main.get_command(None, name)
        command = getattr(command, "commands", {}).get(words[0] if words else "", command)
        known = {"--help", *(option for each in command.params for option in each.opts + each.secondary_opts)}
        shown = {word.rstrip(".,") for word in words if word.startswith("--")}
        assert shown <= known, (name, words)
        checked += len(shown)
    assert checked > 50
