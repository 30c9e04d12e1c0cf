"""Ask `whyred investigate` for diagnoses and replays, on a branch that any clone can read."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from whyred.ci.history.model import DAY
from whyred.ci.investigation.model import BRANCH, FILE, Requests
from whyred.ci.investigation.requests import read_requests
from whyred.core.errors import UsageError
from whyred.forge.bot.context import BotContext
from whyred.forge.bot.fixes import FixTracker

MOST_DIAGNOSED, MOST_REPLAYED = 3, 20
# A test stays on the list until it has a diagnosis, or for the first time. It may return after the
# second.
ASKED_FOR, ASKED_AGAIN_AFTER = 7 * DAY, 28 * DAY
_PYTHON_TEST = re.compile(r".+\.py::.+|\w+(?:\.\w+){2,}", re.S)


def request(
    context: BotContext, fixes: FixTracker, flaky: Sequence[str], recovered: Sequence[str]
) -> None:
    """`flaky` starts with the most costly test. `recovered` tests lack only a passing replay."""
    old, now = Requests(), time.time()
    with suppress(UsageError):
        old = read_requests(context.mirror.path) or old
    unfixed = [t for t in flaky if t not in fixes.statuses and _PYTHON_TEST.fullmatch(t)]
    asked = {t: at for t, at in old.asked.items() if t in unfixed and at > now - ASKED_AGAIN_AFTER}

    def is_wanted(test: str) -> bool:
        since = asked.get(test, now)
        is_answered = any(each.at > since for each in fixes.diagnoses.get(test, ()))
        return since > now - ASKED_FOR and not is_answered

    tests = tuple(filter(is_wanted, unfixed))[:MOST_DIAGNOSED]
    replays = []
    for test in dict.fromkeys([*fixes.with_state("merged", "disproved"), *recovered]):
        known = [d.document for d in fixes.diagnoses.get(test, ()) if d.replays(test)]
        replays += [replace(each, also=(), replayed=None) for each in known[:1]]
    new = Requests(1, tests, tuple(replays[:MOST_REPLAYED]), dict.fromkeys(tests, now) | asked)
    if new != old:
        data = msgspec.json.format(msgspec.json.encode(new)) + b"\n"
        made = context.mirror.with_only(FILE, data, "Request experiments [skip ci]", now)
        context.push(made, BRANCH)
