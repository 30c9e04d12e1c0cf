"""The one comment on a pull request, and the status that says the same."""

from whyred.bot.desk import Desk
from whyred.forges.shapes import conclusion
from whyred.history.ledger import PULLS
from whyred.model.bot import Assessment
from whyred.model.forge import Check, Pull
from whyred.render import notice as render

MARKER = "<!-- whyred triage -->"


def refresh(desk: Desk, pull: Pull) -> Assessment | None:
    remember(desk, pull)
    if pull.state != "open":
        return None
    found = desk.assess(pull.as_head(), pull.target)
    diagnoses = desk.diagnoses(filter(None, (f.test for f in found.triage.failures)), pull.head)
    body = f"{MARKER}\n\n{render.comment(found, diagnoses, pull, desk.rules)}"
    old = (each for each in desk.own_comments(pull.number) if each.body.startswith(MARKER))
    # The status first: a locked conversation must not leave it green.
    publish(desk, pull, found.state, render.headline(found), found.snapshot.ours)
    desk.write("the triage", pull.number, body, next(old, None))
    return found


def remember(desk: Desk, pull: Pull) -> None:
    PULLS.put(desk.store, pull.number, pull, pull.updated, pull.head, is_open=pull.state == "open")


def publish(desk: Desk, pull: Pull, state: str, text: str, old: Check | None = None) -> None:
    if (
        not old
        or old.conclusion != conclusion(state)
        or not text.startswith(old.description or "\0")
    ):
        link = render.page_of(pull, desk.rules) or pull.link
        what = f"set the status to {state}"
        desk.do(what, pull.number, lambda: desk.forge.set_status(pull.head, state, text, link))
