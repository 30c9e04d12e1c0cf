"""Move the known-good branch forward to trunk's newest green commit."""

import time

from whyred.ci.triage.model import short
from whyred.core import git
from whyred.core.errors import UsageError
from whyred.forge.bot.assessment import inherits_red, is_green
from whyred.forge.bot.context import BotContext
from whyred.forge.bot.model import Promotion
from whyred.forge.ledger import PROMOTIONS
from whyred.forge.model import CheckSnapshot, Head

MOST_CANDIDATES = 50
NEWEST = 3  # The checks of these commits are always read again, as they are often rerun.


def promote(context: BotContext) -> None:
    branch, trunk, mirror = context.rules.known_good, context.forge.trunk, context.mirror
    if not branch or branch == trunk:
        return
    old, tip = mirror.tip(branch), mirror.tip(trunk) or ""
    if old and not git.is_ancestor(mirror.path, old, tip):
        hint = "delete it, or set bot.known-good"
        raise UsageError(f"{branch} has commits that {trunk} lacks", hint)

    required = context.rules.known_good_jobs or context.settings.triage.required_jobs
    span = ["--ancestry-path", f"{old}..{tip}"] if old else [tip]
    commits = mirror.log("%H", "--first-parent", f"-{MOST_CANDIDATES}", *span)

    def is_good(snapshot: CheckSnapshot) -> bool:
        policy, older = context.settings.triage, commits[commits.index(snapshot.commit) + 1 :]
        earlier = (context.snapshot(Head(each, trunk), may_reuse=True) for each in older)
        is_passing = is_green(snapshot, required, policy)
        return is_passing and (bool(required) or not inherits_red(snapshot, earlier, policy))

    for n, commit in enumerate(commits):
        head, began = Head(commit, trunk), time.time()
        seen = context.snapshot(head, may_reuse=n >= NEWEST)
        if is_good(seen) and (seen.at >= began or is_good(context.snapshot(head))):
            return _move(context, Promotion(commit, branch, time.time()), old)


def _move(context: BotContext, promotion: Promotion, old: str | None) -> None:
    def push() -> None:
        context.mirror.push(promotion.commit, promotion.branch, old)
        PROMOTIONS.put(context.store, promotion.commit, promotion, promotion.at)

    context.perform(f"move {promotion.branch} to {short(promotion.commit)}", None, push)
