"""Find the commits that have turned trunk red, where an experiment and CI's history agree."""

from itertools import takewhile

from whyred.ci.grouping import grouped
from whyred.ci.quarantine.file import quarantine_paths, read_quarantine, today
from whyred.ci.quarantine.rules import Quarantine, in_force
from whyred.core import git
from whyred.forge.bot.model import Breakage, Diagnosed
from whyred.forge.bot.trunk_results import Result, TrunkResults

MOST_TESTS = 20  # That are followed for one commit


def find_breakages(trunk: TrunkResults) -> list[Breakage]:
    context, found = trunk.context, dict[str, Breakage]()
    paths = quarantine_paths(context.mirror.path, context.settings)
    listed = in_force((entry for path in paths for entry in read_quarantine(path)), today())
    quarantine = Quarantine(listed, None, "")
    known = context.diagnoses(test for test in trunk.failing() if not quarantine.entry_for(test))
    proved = {test: d for test, some in known.items() if (d := next(filter(_blamed, some), None))}
    for blamed, tests in grouped(proved, lambda test: _blamed(proved[test])).items():
        if not (commit := git.resolved(context.mirror.path, blamed)):
            continue
        agreeing = [
            (landing, test, family, results[0].place)
            for test, by_family in trunk.of(tests[:MOST_TESTS]).items()
            for family, results in by_family.items()
            if (landing := _landing(trunk, commit, results))
        ]
        if agreeing:
            landings, red, families, places = zip(*agreeing, strict=True)
            red, last_red = tuple(dict.fromkeys(red)), trunk.commits[min(places)]
            breakage = Breakage(landings[0], red, frozenset(families), proved[red[0]], last_red)
            found.setdefault(breakage.commit, breakage)
    return list(found.values())


def has_been_mended(trunk: TrunkResults, commit: str, tests: list[str]) -> bool:
    """Return whether, after that commit, each test has passed or gone where it last failed."""
    for by_family in trunk.of(tests).values():
        own = (some for some in by_family.values() if any(each.shown for each in some))
        latest = [next(r for r in some if r.shown or r.is_green) for some in own]
        later = [each for each in latest if trunk.contains(trunk.commits[each.place], commit)]
        if not later or any(each.is_red for each in later):
            return False
    return True


def _blamed(found: Diagnosed) -> str:
    """Return the commit, if undoing its lines cures the test.

    Both sides of that proof ran on one machine with the same packages, and neither flaked.
    """
    change = found.document.change
    is_proved = found.document.cause == "change" and change and change.undo
    return (change.commit or "") if is_proved and change else ""


def _landing(trunk: TrunkResults, commit: str, results: list[Result]) -> str | None:
    """Return trunk's commit that brought in the blamed one, if that is where CI turned red.

    An older commit is not to blame, even if the test passes without it: CI has since passed with
    it, so a package or the machine has changed.
    """
    if not results[0].is_red:
        return None
    # A run that was cut short may lack the test, and so shows nothing.
    results = [r for r in results if r.shown or not trunk.contains(trunk.commits[r.place], commit)]
    red = list(takewhile(lambda each: each.is_red, results))
    if len(red) == len(results):
        return None
    green = results[len(red)].place
    if trunk.contains(trunk.commits[green], commit):
        return None
    suspects = reversed(trunk.commits[red[-1].place : green])
    return next((each for each in suspects if trunk.contains(each, commit)), None)
