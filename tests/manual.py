"""The examples in docs/, so that tests run what a reader would copy."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"


def examples(page, heading, language="python"):
    """The code blocks under one heading."""
    section = (DOCS / page).read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", section, re.DOTALL | re.MULTILINE)
    return [code for found, code in blocks if found == language]
