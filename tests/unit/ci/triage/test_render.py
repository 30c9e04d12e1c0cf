"""A triage as Markdown."""

import re

from markdown_it import MarkdownIt

from whyred.ci.triage.model import Ruling, Triage, Triaged
from whyred.ci.triage.render import as_markdown


def test_users_text_stays_text_in_markdown_within_its_size():
    evil = "`` @everyone #1 <img src=x> [a](https://example.invalid) **b** </details>\n# h"
    failure = Triaged(evil, f"a.py::{evil}", evil, Ruling("unknown", evil, "diagnose"), evil)
    text = as_markdown(Triage(evil, evil, (), (failure,) * 500, notes=(evil,)))
    assert len(text) < 65_536 and re.search(r"And \d+ more", text)
    html = MarkdownIt().render(text)
    tags = {"h2", "p", "code", "details", "summary", "b", "ul", "li", "br"}
    assert {*re.findall(r"</?(\w+)", html)} == tags and html.count("</details>") == 1
    assert not re.search(r"@\w|#\d|https://", re.sub("<code>.*?</code>", "", html))
