"""The manual agrees with the registry, and its example of a new cause works."""

import re
from functools import partial

from manual import PAGES, blocks

from whyred.diagnosis.registry import BY_NAME, CAUSES


def test_causes_yield_only_to_causes_that_exist():
    names = [cause.name for cause in CAUSES]
    assert len(set(names)) == len(names)
    assert {name for cause in CAUSES for name in cause.yields_to} <= set(names)


def test_the_table_of_causes_follows_the_registry():
    rows = ["| Cause | The test... | What to do |", "| --- | --- | --- |"]
    for name, cause in BY_NAME.items():
        headline = cause.headline.format(fails="fails").removesuffix(".")
        advice = re.sub(r"[,;] then run the replay", "", cause.advice)
        rows.append(f"| `{name}` | {headline} | {advice[0].upper()}{advice[1:]}. |")
    table = "<!-- causes -->\n{}\n<!-- /causes -->".format("\n".join(rows))
    is_there = table in PAGES["causes"].read_text()
    assert is_there, f"docs/causes.md should have this table:\n{table}"


def test_the_example_of_a_new_cause_passes_its_own_test(simulate):
    names = {}
    for block in blocks("architecture", "python"):
        exec(block, names)
    causes = (names["CAUSE"], *CAUSES)
    names["test_a_narrow_terminal"](partial(simulate, causes=causes))
