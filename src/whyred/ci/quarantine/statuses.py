"""Read from the history how close each quarantined test is to its release."""

from collections.abc import Sequence

from msgspec.structs import replace

from whyred.ci.history.reading import Reader
from whyred.ci.quarantine import rules
from whyred.ci.quarantine.file import today
from whyred.ci.quarantine.model import EntryStatus, Quarantined
from whyred.ci.quarantine.reminders import is_gone
from whyred.ci.trends import workflow as trends
from whyred.core.ids import function_of
from whyred.core.secrets.aliases import tagged

RECENT_COMMITS, MOST_CASES = 10, 10_000


def statuses_of(entries: Sequence[Quarantined], scope: trends.HistoryScope) -> list[EntryStatus]:
    if not entries:
        return []
    # Passes toward a release count however old they are.
    all_time = trends.HistoryScope(scope.project, scope.settings, since=1e9, trunk=scope.trunk)
    with trends.window(all_time) as (reader, runs):
        trunk = set(trends.trunk_commits(scope, runs))
        runs = [run for run in runs[::-1] if run.commit in trunk]
        covered = [covered_tests(reader, entry) for entry in entries]
        names = {key: name for some in covered for key, name in some.items()}
        records = reader.records(runs, names)
        with_replay = {each.test for each in reader.diagnoses(names) if each.replay}
    recent = list(dict.fromkeys(record.run.commit for record in records[::-1]))[:RECENT_COMMITS]
    seen = {test for r in records if r.run.commit in recent for test in r.entries}
    found = []
    for entry, tests in zip(entries, covered, strict=True):
        has_left = bool(tests) and len(recent) == RECENT_COMMITS
        is_stale = seen.isdisjoint(tests.values()) and (has_left or is_gone(entry, scope.project))
        status = rules.status_of(
            entry, records, today(), scope.settings.quarantine, is_stale=is_stale
        )
        has_replay = bool(entry.replay) or not with_replay.isdisjoint(tests.values())
        is_due = status.passes >= status.needed and not entry.probation_until
        found.append(replace(status, awaits_replay=has_replay and is_due))
    return found


def covered_tests(reader: Reader, entry: Quarantined) -> dict[int, str]:
    is_case = function_of(entry.id) != entry.id
    named = reader.tests_named(entry.id, MOST_CASES)
    named |= {} if is_case else reader.tests_named(f"{entry.id}[", MOST_CASES)
    return {key: name for key, name in named.items() if rules.covers(tagged(entry.id), name)}
