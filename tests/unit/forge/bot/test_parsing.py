"""Commands in comments."""

import pytest

from whyred.forge.bot.model import Command
from whyred.forge.bot.parsing import parse


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Thanks!\r\n\r\n@Whyred merge -i\r\n", Command("merge", ignores=True)),
        ("/whyred merge -f \u201cit is down\u201d", Command("merge", "it is down")),
        ("/whyred merge -r", Command("merge", rebases=True)),
        ("/whyred rebase -b main", Command("rebase", onto="main")),
        ("/whyred revert -m 'why' -c weird", Command("revert", "why", kind="weird")),
        ("/whyred", Command("help")),
        *(
            (text, None)
            for text in (
                "> /whyred merge",
                "```\n/whyred merge\n```",
                "    /whyred merge",
                "<!--\n/whyred merge\n-->",
                "Try /whyred merge",
                "/whyred-two merge",
            )
        ),
    ],
)
def test_commands(text, expected):
    assert parse(text, "whyred") == expected


@pytest.mark.parametrize(
    "words",
    [
        "marge",
        'merge -f ""',
        "merge -i -f 'a b'",
        "revert -m a",
        "merge '",
        "merge later",
        "merge -f--",
        "merge --head=--",
    ],
)
def test_a_mistake_gets_help(words):
    found = parse(f"/whyred {words}", "whyred")
    assert found.verb == "help" and found.mistake
