"""Read the bot's requests. They are on a branch, so that a job needs no token to get them."""

from pathlib import Path

import msgspec

from whyred.ci.investigation.model import BRANCH, FILE, Requests
from whyred.core import git
from whyred.core.errors import UsageError
from whyred.core.files import UNREADABLE


def read_requests(clone: Path) -> Requests | None:
    """Return None if the clone lacks that branch."""
    if (text := git.output(clone, "cat-file", "blob", f"origin/{BRANCH}:{FILE}")) is None:
        return None
    try:
        return msgspec.json.decode(text, type=Requests)
    except UNREADABLE as error:
        hint = "use the same version of whyred for the bot and this job, or delete the branch"
        raise UsageError(f"cannot read {FILE} on {BRANCH}: {error}", hint) from None
