"""Reading the docs, so that tests can run what they show."""

import re
from pathlib import Path
from textwrap import dedent

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"


def snippets(page, language):
    return [dedent(each) for each in re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.S)]
