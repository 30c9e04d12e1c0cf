"""Ask the history where a test last passed, as a start for finding the commit that broke it."""

from contextlib import ExitStack
from pathlib import Path

from whyred.ci.history.corrections import corrected_commits
from whyred.ci.history.database import Store
from whyred.ci.history.reading import Reader
from whyred.ci.history.schema import test_id
from whyred.ci.trends import rules
from whyred.ci.trends.model import TrunkHistory
from whyred.core import git
from whyred.core.secrets.aliases import spellings

MOST_COMMITS = 1000


def last_pass(project: Path, address: str | None, test: str) -> str | None:
    """Look along HEAD's first parents, on any branch. It only reads, and may raise StoreError."""
    line = git.lines(project, "rev-list", "--first-parent", f"-{MOST_COMMITS}", "HEAD", "--")
    with ExitStack() as stack:
        # Entering the store would create or migrate its tables, so we only arrange to close it.
        stack.push(store := Store(address, project, create=False))
        reader = Reader(stack.enter_context(store.reading()))
        runs = reader.runs_on(line)
        records = reader.records(runs, {test_id(name): test for name in spellings(test)})
    if not records:
        return None
    corrected = corrected_commits(project, line)
    return rules.last_pass(test, records, TrunkHistory(tuple(line), corrected))
