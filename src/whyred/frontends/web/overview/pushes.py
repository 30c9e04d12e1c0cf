"""Put the commits of a pull request or a branch in the order in which they were pushed."""

from collections.abc import Mapping, Sequence
from math import inf

from whyred.forge.model import Pull
from whyred.frontends.web.overview.index import Source
from whyred.frontends.web.overview.layout import Layout
from whyred.reports.contents import CommitFacts


def newest_first(layout: Layout, sources: Sequence[Source], pull: Pull | None) -> list[str]:
    """An old push's job may report last, so the times of runs are the weakest sign."""
    facts = layout.index.facts
    commits = list(dict.fromkeys(each.commit for each in sources))
    heads = {commit: facts.get(commit, CommitFacts("")).head or commit for commit in commits}
    if commits[1:]:
        commits = _ordered(layout, sources, heads)
    if not pull:
        return commits
    own = [commit for commit in commits if heads[commit] == pull.head]
    # The bot's record of the head may be older than the newest results.
    if own and pull.updated < layout.first_at[commits[0]] and pull.state == "open":
        return commits
    return list(dict.fromkeys([*(own or [pull.head]), *commits]))


def _ordered(
    layout: Layout,
    sources: Sequence[Source],
    heads: Mapping[str, str],
) -> list[str]:
    facts = layout.index.facts
    builds = {each.commit: layout.index.sources[each].build for each in sources}
    known = layout.clone.known([*heads, *heads.values()])
    dates = {c: known[c].at if c in known else facts.get(c, CommitFacts("")).at for c in heads}
    tips = layout.clone.newest_of(set(heads.values()) & known.keys()) if known else set()
    signs: list[Mapping[str, float | None]] = [
        dates if all(dates.values()) else {},
        {commit: head in tips or head not in known for commit, head in heads.items()},
        builds if inf not in builds.values() else {},
        layout.first_at,
    ]
    return sorted(heads, key=lambda commit: [sign.get(commit) or 0 for sign in signs])[::-1]
