"""Render what the bot says of a commit that broke trunk."""

from collections.abc import Sequence

from whyred.ci.triage.model import short
from whyred.ci.triage.render import LONGEST_NAME
from whyred.core.markdown import code
from whyred.core.setting_tables import BotRules
from whyred.diagnosis.document import FailureEntry
from whyred.diagnosis.render import comment
from whyred.forge.bot.model import Breakage
from whyred.forge.bot.render import replies
from whyred.forge.model import Pull

MENDED = "**Closed:** trunk has been mended."
NOT_WANTED = "Please fix it or revert it."
IS_A_REVERT = "It is a revert itself, so a person must decide what to do."
UNDONE = "A later commit has undone it already."
UNDER_WAY = "Somebody is reverting it already."
MAY_BE_MENDED = "A later commit may have mended that, so the revert waits for its CI."
STATUS = "It is a revert that makes trunk's red tests pass."
unopened = replies.revert_unopened


def report(breakage: Breakage, pull: Pull | None, outcome: str) -> str:
    source = f", from #{pull.number}," if pull else ""
    opening = f"**Commit {short(breakage.commit)}{source} broke trunk.** {outcome}".strip()
    tests = "\n".join(f"- {code(test[:LONGEST_NAME])}" for test in breakage.tests)
    found = breakage.diagnosis.document
    failure = found.failure or FailureEntry()
    error = ": ".join(filter(None, (failure.exception, failure.message)))
    parts = [
        replies.addressed(pull.author if pull else "", opening),
        f"CI did not show these failures before it, and has ever since:\n\n{tests}",
        error and f"Error: {code(error[:600])}",
        comment.as_section(found),
    ]
    return "\n\n".join(filter(None, parts))


def issue_title(breakage: Breakage) -> str:
    return f"Commit {short(breakage.commit)} broke trunk"


def opened(number: int) -> str:
    return f"Its revert is #{number}."


def conflict(paths: Sequence[str]) -> str:
    return f"It cannot be reverted automatically. {replies.conflict(paths)}"


def invitation(rules: BotRules) -> str:
    if rules.reverts == "merge":
        return "This reverts it, and merges once CI shows that it helps. Close it to stop that."
    return "This reverts it. Merge it, or close it if you have a better fix."
