"""Find a run's commit, job and attempt from flags, the checkout and a CI service's variables."""

import hashlib
import os
from pathlib import Path

from msgspec.structs import asdict, replace

from whyred.core import git
from whyred.core.origin import services
from whyred.core.origin.model import Origin, Variables


def origin(project: Path, given: Origin, variables: Variables = os.environ) -> Origin:
    """Return the run's origin, preferring `given`, then the checkout, then the CI service."""
    service, checkout = services.read(variables), git.resolved(project, "HEAD")
    service = replace(service, commit=_full_hash(project, service.commit))
    commit = _full_hash(project, given.commit) or _tested(project, service, checkout)
    found = service
    if service.commit and commit != service.commit:
        found = replace(found, is_trial_merge=False)
        is_of_change = service.pull_request or service.is_on_target
        if commit != service.head and not (
            is_of_change and (not given.commit or commit == checkout)
        ):
            # These results are not of the code that the service names.
            found = replace(found, branch=None, pull_request=None, base=None)
    values = {name: value for name, value in asdict(given).items() if value}
    found = replace(found, **values | {"commit": commit})
    if not found.branch and checkout and checkout == git.without_edits(commit or ""):
        found = replace(found, branch=git.branch(project))
    is_doubtful = found.pull_request or (service.commit not in (None, commit) and not given.branch)
    if is_doubtful and _is_only_named_as_trunk(project, found, service):
        return replace(found, branch=f"pull/{found.pull_request}" if found.pull_request else None)
    return found


def base_of_change(project: Path) -> str:
    """Return the tip of the pull request's target branch, or else of trunk."""
    service = services.read(os.environ)
    branch = service.target or service.trunk
    return git.trunk_tip(project, branch) or branch or "trunk"


def _full_hash(project: Path, commit: str | None) -> str | None:
    return commit and (git.resolved(project, commit) or commit)


def _tested(project: Path, service: Origin, checkout: str | None) -> str | None:
    """Return the commit that was tested, which may not be the one that the service names."""
    if not service.commit:
        return checkout and _marked(checkout, _edits(project))
    if not service.is_on_target:
        return checkout or (not service.pull_request and service.head) or service.commit
    commit = checkout or service.head or service.commit
    if commit != service.head and commit in (service.commit, service.base):
        # The job may have applied the change as a patch, or fetched the reports of another job.
        return _marked(commit, f"{service.head or service.build} {_edits(project)}")
    return commit


def _is_only_named_as_trunk(project: Path, found: Origin, service: Origin) -> bool:
    """Return whether the branch only shares trunk's name, as a fork's `main` does."""
    is_push = not (service.pull_request or service.is_on_target)
    names = found.target, service.branch if is_push else None
    if not found.branch or found.branch not in (*names, *git.trunk_names(project, found.trunk)):
        return False
    if found.commit == service.head and not found.pull_request:  # The service names its branch.
        return False
    return not git.is_ancestor(project, found.commit or "", f"refs/remotes/origin/{found.branch}")


def _edits(project: Path) -> str:
    return git.output(project, "diff", *git.PLAIN_DIFF, "--binary", "HEAD") or ""


def _marked(commit: str, difference: str) -> str:
    """Append a digest of any difference, so that its results do not count as the commit's."""
    digest = hashlib.sha256(os.fsencode(difference)).hexdigest()[:6]
    return f"{commit}+{digest}" if difference else commit
