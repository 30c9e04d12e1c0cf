"""Gather what is known of a red run and a green one."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from whyred.core import git
from whyred.core.errors import UsageError
from whyred.core.secrets.masking import inherited
from whyred.diagnosis.model import Sources
from whyred.frontends.api import Observer
from whyred.frontends.api.options import project_settings


def find_sources(red: str | None, good: str | None, db: str | None) -> Sources:
    project, settings = project_settings(db)
    is_file = bool(good and os.path.exists(good) and not os.path.isdir(good))
    commit = git.resolved(project, good) if good and not is_file else None
    if good and not (is_file or commit):
        hint = "name a commit that this clone has, or the log or lock file of a green run"
        raise UsageError(f"--good {good} is neither a file nor a commit", hint)
    return Sources(
        red_file=Path(red) if red else None,
        green_file=Path(good) if good and is_file else None,
        green_commit=commit,
        trunk=settings.trunk,
        last_pass=cache(partial(_last_pass, project, settings.db)),
    )


@contextmanager
def with_downloads(
    sources: Sources, red: str | None, db: str | None, observer: Observer
) -> Iterator[Sources]:
    """If `red` is an address, download that run. Logs may hold secrets, so they are not kept."""
    if not (red and red.startswith(("https://", "http://"))):
        yield sources
        return
    from whyred.forge.downloads import TOKENS, download_run

    project, settings = project_settings(db)
    with tempfile.TemporaryDirectory(prefix="whyred-") as folder:
        with observer.progress() as progress:
            run = download_run(red, Path(folder), settings, progress)
        notes = [f"This is the job {run.job}, one of {run.others + 1} that failed."] * bool(
            run.others
        )
        if git.resolved(project, "HEAD") != run.commit:
            notes.append(f"The run tested {run.commit[:12]}, but your checkout has another commit.")
            observer.warn(
                UsageError(notes[-1], f"if that matters: git switch --detach {run.commit}")
            )
        green = run.green_commit and git.resolved(project, run.green_commit)
        # The checkout may be a stranger's pull request, whose tests must not get the token.
        inherited()  # It is still to be masked.
        hidden = {name: os.environ.pop(name) for name in TOKENS if name in os.environ}
        try:
            yield replace(
                sources,
                red_file=run.red_file,
                green_file=sources.green_file or (None if sources.green_commit else run.green_file),
                last_pass=lambda test: green or sources.last_pass(test),
                notes=tuple(notes),
            )
        finally:
            os.environ.update(hidden)


def _last_pass(project: Path, address: str | None, test: str) -> str | None:
    """The history only gives a hint, so a diagnosis goes on if it cannot be read."""
    from whyred.ci.history.location import may_exist

    with suppress(UsageError):
        if may_exist(address, project):
            from whyred.ci.trends.last_pass import last_pass  # Slow to import

            return last_pass(project, address, test)
    return None
