"""Keep a pull request's triage comment and its status up to date."""

from functools import partial

from whyred.ci.triage.model import short
from whyred.diagnosis.document import DiagnosisDocument
from whyred.forge.bot.context import BotContext, is_same_text
from whyred.forge.bot.evaluation import with_verdict
from whyred.forge.bot.model import Assessment
from whyred.forge.bot.render import triage_comment as render
from whyred.forge.bot.tickets import TicketStore
from whyred.forge.model import CheckSnapshot, Pull, StatusState

MARKER = "<!-- whyred triage -->"
LONGEST_DESCRIPTION = 140
CONCLUSIONS = {"failure": "failed", "pending": "pending", "success": "passed"}


def refresh(context: BotContext, tickets: TicketStore, pull: Pull) -> Assessment | None:
    context.store_pull(pull)
    if pull.state != "open":
        return None
    found = with_verdict(context, tickets, pull, context.assess(pull.as_head(), pull.target))
    diagnoses = _diagnoses(context, found)
    body = f"{MARKER}\n\n{render.comment(found, diagnoses, pull, context.rules)}"
    old = (each for each in context.own_comments(pull.number) if each.body.startswith(MARKER))
    # Set the status first, so that a locked conversation cannot leave it green.
    publish(context, pull, found)
    context.write_comment("the triage", pull.number, body, next(old, None))
    return found


def _diagnoses(context: BotContext, found: Assessment) -> dict[str, DiagnosisDocument]:
    """Prefer the head's own. Trunk's is about another failure if this one is new."""
    head, failures = found.triage.commit, [each for each in found.triage.failures if each.test]
    new = {each.test for each in failures if each.ruling.kind == "new"}
    known = context.diagnoses((each.test or "" for each in failures), head)
    best = {test: max(some, key=lambda each: each.commit == head) for test, some in known.items()}
    return {t: each.document for t, each in best.items() if each.commit == head or t not in new}


def publish(context: BotContext, pull: Pull, found: Assessment) -> None:
    set_status(context, pull, found.snapshot, found.state, render.summary(found))


def set_status(
    context: BotContext, pull: Pull, on: CheckSnapshot, state: StatusState, text: str
) -> None:
    old = on.ours
    if old and old.conclusion == CONCLUSIONS[state] and is_same_text(old.description, _cut(text)):
        return
    link = render.dashboard_link(pull, context.rules) or pull.link
    whose = "" if on.commit == pull.head else f" of {short(on.commit)}"
    action = partial(context.forge.set_status, on.commit, state, _cut(text), link)
    context.perform(f"set the status{whose} to {state}", pull.number, action)


def _cut(text: str) -> str:
    """Shorten a description, and drop four-byte characters such as emoji, which GitHub refuses."""
    return "".join(each for each in text if each <= "\uffff")[:LONGEST_DESCRIPTION]
