"""Reading the docs, so that tests can run what they show."""

import re
import shlex
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"

# Pages are named by their paths from docs/.
README, EXAMPLE = "../README.md", "../examples/gateway/README.md"
PAGES = [README, EXAMPLE, *sorted(str(each.relative_to(DOCS)) for each in DOCS.rglob("*.md"))]

_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.S | re.M)


def text_of(page):
    return (DOCS / page).read_text("utf-8")


def blocks(page, heading=None):
    """The language and the code of each fenced block: of the page, or from one heading to the next."""
    text = text_of(page)
    if heading:
        (text,) = re.findall(rf"^##+ {re.escape(heading)}\n(.*?)(?=^##+ |\Z)", text, re.S | re.M)
    return [(language, dedent(code)) for language, code in _FENCED.findall(text)]


def snippets(page, language, heading=None):
    return [code for kind, code in blocks(page, heading) if kind == language]


def command_lines(*scripts):
    return "".join(scripts).replace("\\\n", "").splitlines()


def words(line):
    return shlex.split(line, comments=True)


def spans(text):
    """What is in backticks, outside fenced blocks."""
    return [" ".join(each.split()) for each in re.findall(r"`([^`]+)`", _FENCED.sub("", text))]
