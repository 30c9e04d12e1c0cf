"""The `sync` command."""

import time

import click

from whyred.cli import options
from whyred.cli.output import show
from whyred.cli.progress import progress


@click.command()
@click.option("--repository", metavar="OWNER/NAME", help="[default: from CI, else from git]")
@click.option("--forge", type=click.Choice(["github", "gitea"]), help="[default: from its URL]")
@click.option("--forge-url", metavar="URL", help="Of its API.  [default: from CI, else GitHub's]")
@click.option("--since", metavar="AGE", help="Such as 90d.  [default: the last sync, else 30d]")
@options.db_option
@options.json_option
def sync(
    repository: str | None,
    forge: str | None,
    forge_url: str | None,
    since: str | None,
    db: str | None,
    as_json: bool,
) -> int:
    """Pull the results of CI from GitHub Actions, and commit statuses, into the history.

    The token comes from WHYRED_TOKEN, else from GITHUB_TOKEN or GITEA_TOKEN.
    """
    from whyred.forges.finding import connected, find_address
    from whyred.render import ingest as render
    from whyred.settings import parse_age
    from whyred.sync import workflow

    project, settings = options.project_settings(db)
    address, age = find_address(project, forge, forge_url, repository), since and parse_age(since)
    with progress() as say:

        def pause(seconds: float, why: str) -> None:
            say(f"waiting {seconds:.0f} s for the forge, after {why}")
            time.sleep(seconds)

        with connected(address, pause) as client:
            done = workflow.sync(client, project, settings, age or None, say)
    show((render.synced_as_document if as_json else render.synced_as_text)(done))
    return 0
