"""The examples in docs/ that are marked `<!-- tested: NAME -->`."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def example(page, name):
    text = (DOCS / page).read_text(encoding="utf-8")
    return re.search(rf"<!-- tested: {name} -->\n```\w+\n(.*?)```", text, re.DOTALL)[1]
