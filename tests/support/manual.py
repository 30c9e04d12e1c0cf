"""The manual's pages, and the commands in them."""

import re

from projects import TOP

PAGES = {path.stem: path for path in (TOP / "README.md", *sorted(TOP.glob("docs/**/*.md")))}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def commands(page):
    """Return the lines of the `sh` blocks, and the `$` lines of the `console` blocks, in order."""
    found = []
    for language, block in blocks(page, "(sh|console)"):
        lines = block.replace("&&\n", "&&").splitlines()
        found += lines if language == "sh" else [each[2:] for each in lines if each[:2] == "$ "]
    return found
