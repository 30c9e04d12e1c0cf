"""Note what only a job knows of its commit, for those who later triage it in another clone."""

import re
from pathlib import Path

from whyred.ci.triage.lineage import find_base
from whyred.core import git
from whyred.core.origin import origin
from whyred.core.origin.model import Origin
from whyred.reports.contents import CommitFacts
from whyred.reports.signatures import storable_line


def commit_facts(project: Path, given: Origin, trunk: str | None) -> CommitFacts | None:
    where = origin(project, given)
    if not (commit := _hash(git.without_edits(where.commit or ""))):
        return None
    log = "log", "-1", "--no-show-signature", "--format=%ct %s", commit, "--"
    at, _, subject = (git.output(project, *log) or "0").partition(" ")
    tip = git.trunk_tip(project, where.target or trunk or where.trunk)
    base = find_base(project, where, tip) or (where.base if where.base != where.commit else None)
    pull = where if where.pull_request else Origin()
    title = pull.title or ("" if where.is_trial_merge else subject)
    return CommitFacts(
        where.commit or "",
        _hash(base),
        _hash(pull.head),
        storable_line(pull.target or ""),
        storable_line(title),
        min(max(int(at), 0), 1e12),
    )


def _hash(name: str | None) -> str | None:
    return name if re.fullmatch(r"[\da-f]{7,64}", name or "") else None
