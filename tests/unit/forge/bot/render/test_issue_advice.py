"""The command that the bot's issue advises in a monorepo."""

from whyred.core.setting_tables import BotRules
from whyred.forge.bot.render.issues import Facts, issue

FILE, TEST = "whyred-quarantine.toml", "tests/test_a.py::test_a"


def test_an_issue_advises_a_diagnosis_only_for_pytests_tests():
    def text(test):
        return issue([test], Facts(cd="cd backend && "), {}, {}, BotRules())[1]

    assert f"cd backend && whyred diagnose {TEST} --fix" in text(TEST)
    assert "diagnos" not in text("cart adds an item")
