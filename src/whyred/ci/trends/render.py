"""Render flaky rankings, test histories and error searches as text and as JSON."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec

from whyred.ci.history.model import StoredDiagnosis
from whyred.ci.render import more_line
from whyred.ci.trends.model import ErrorGroup, Flakiness, Onset, Ranking, TestHistory
from whyred.ci.triage.model import short
from whyred.core.secrets.aliases import is_same_test
from whyred.core.text import Row, count, duration, percent, plain, styled, table, wrapped
from whyred.reports.contents import Run, Status

MARKS = {
    Status.PASSED: ".",
    Status.FAILED: "F",
    Status.FLAKY: "R",
    Status.REPEATED: "R",
    Status.SKIPPED: "s",
}
MOST_MARKS, MOST_JOBS, MOST_ERRORS = 50, 12, 5
EMPTY = "The history has no such runs. CI fills it with: whyred ingest junit.xml"


def ranking_as_text(ranking: Ranking, limit: int) -> str:
    if not ranking.tests:
        none = f"No test has been flaky in {count(ranking.runs, 'run')}."
        return none if ranking.runs else EMPTY
    heading = f"  {'Fails':>6}  {'95% interval':14}  {'Runs':>11}  {'CI time':>8}  Test"
    lines = [
        f"  {percent(each.failed / each.runs):>6}  {_interval(each):14}"
        f"  {f'{each.failed:,} of {each.runs:,}':>11}  {duration(each.seconds_lost):>8}"
        f"  {plain(each.test)}{f'   ({_cause(each.diagnosis)})' if each.diagnosis else ''}"
        for each in ranking.tests[:limit]
    ]
    lines += more_line(len(ranking.tests) - limit, "  And {} more.")
    title = f"{count(len(ranking.tests), 'flaky test')} in {count(ranking.runs, 'run')}."
    step = table([("Next", [f"whyred history {shlex.quote(ranking.tests[0].test)}"])])
    return "\n".join([title, "", styled(heading, bold=True), *lines, "", step])


def ranking_as_document(ranking: Ranking, limit: int) -> dict[str, Any]:
    tests = [
        {
            "test": each.test,
            **_flakiness(each),
            "diagnosis": each.diagnosis and each.diagnosis.document,
        }
        for each in ranking.tests[:limit]
    ]
    return {"format": 1, "runs": ranking.runs, "tests": tests}


def history_as_text(history: TestHistory, cd: str = "") -> str:
    """Render one test's history. `cd` is the command prefix that leads to its project."""
    statuses = Counter(each.entry.status for each in history.occurrences)
    words = {Status.FLAKY: "passed on a retry", Status.REPEATED: "failed and then passed"}
    told = ", ".join(f"{n:,} {words.get(s, s.name.lower())}" for s, n in statuses.most_common())
    marks = defaultdict(list)
    for each in history.occurrences:
        job = each.run.job if each.is_on_trunk else f"{each.run.job}, off trunk"
        marks[job].append(MARKS[each.entry.status])
    jobs = sorted(marks, key=lambda job: (not {*marks[job]} & {"F", "R"}, job))[:MOST_JOBS]
    width = min(max(map(len, marks.values()), default=0), MOST_MARKS)
    rows: list[Row] = [
        ("Runs", [f"{''.join(marks[job][-MOST_MARKS:]):>{width}}   {job}" for job in jobs]),
        ("Flaky", wrapped(in_words(history.flakiness)) if history.flakiness else []),
        ("Began", wrapped(_onset(history.onset)) if history.onset else []),
        *(row for each in history.errors[:MOST_ERRORS] for row in _error_rows(each)),
        *(row for stored in history.diagnoses[:1] for row in _diagnosis(stored, cd)),
    ]
    if step := next_step(history, cd):
        rows.append(("Next", [step]))
    return f"{plain(history.test)}: {told or 'no runs in this period'}.\n\n{table(rows)}".rstrip()


def next_step(history: TestHistory, cd: str = "") -> str | None:
    is_fixed = history.onset and history.onset.state == "mended" and not history.flakiness
    is_due = history.errors and not is_fixed and not history.diagnoses and ".py::" in history.test
    return f"{cd}whyred diagnose {shlex.quote(history.test)}" if is_due else None


def summary_sentences(history: TestHistory) -> list[str]:
    flaky = [in_words(history.flakiness)] if history.flakiness else []
    return [*flaky, _onset(history.onset)] if history.onset else flaky


def history_as_document(history: TestHistory) -> dict[str, Any]:
    return {
        "format": 1,
        "test": history.test,
        "flaky": history.flakiness and _flakiness(history.flakiness),
        "began": msgspec.to_builtins(history.onset),
        "errors": [_error_document(each) for each in history.errors],
        "runs": [
            {
                **msgspec.to_builtins(each.run),
                "status": each.entry.status.name.lower(),
                "seconds": each.entry.seconds,
                "memory": each.entry.memory or None,
                "on_trunk": each.is_on_trunk,
                "tries": each.entry.tries,
            }
            for each in history.occurrences
        ],
        "diagnoses": [k.document | {"commit": k.commit, "at": k.at} for k in history.diagnoses],
    }


def search_as_text(found: Sequence[ErrorGroup], limit: int) -> str:
    parts = [f"{plain(each.test)}\n{table(_error_rows(each))}" for each in found[:limit]]
    parts += more_line(len(found) - limit, "And {} more.")
    return "\n\n".join(parts) or "No failure in this period has that text."


def search_as_document(found: Sequence[ErrorGroup], limit: int) -> dict[str, Any]:
    return {"format": 1, "errors": [_error_document(each) for each in found[:limit]]}


def _interval(each: Flakiness) -> str:
    return " to ".join(map(percent, each.interval))


def in_words(each: Flakiness) -> str:
    return (
        f"It flaked on {count(each.commits, 'commit')}. It fails {each.failed:,} of "
        f"{each.runs:,} runs ({_interval(each)}), which has cost {duration(each.seconds_lost)}."
    )


def _flakiness(each: Flakiness) -> dict[str, Any]:
    return {
        "commits": each.commits,
        "failed": each.failed,
        "runs": each.runs,
        "rate": each.failed / each.runs,
        "low": each.interval[0],
        "high": each.interval[1],
        "seconds_lost": round(each.seconds_lost, 3),
        "last_at": each.last_at,
    }


def _onset(onset: Onset) -> str:
    verb = {"broken": "broke", "flaky": "turned flaky", "mended": "last broke"}[onset.state]
    where = (
        f"in {short(onset.good)}..{short(onset.bad)}" if onset.good else f"by {short(onset.bad)}"
    )
    doubt = "" if onset.good else "; the history is too short to say from when"
    fixed = f", and passes again from {short(onset.fixed)}" if onset.fixed else ""
    return f"On trunk it {verb} {where}{fixed}{doubt}."


def _when(run: Run | StoredDiagnosis) -> str:
    return f"{datetime.fromtimestamp(run.at, UTC):%Y-%m-%d} ({short(run.commit) or 'no commit'})"


def _error_rows(each: ErrorGroup) -> list[Row]:
    span = (f"first {_when(each.first)}, last " if each.count > 1 else "") + _when(each.last)
    error = wrapped(str(each.signature)) or ["(the report does not say)"]
    return [("Error", [*error, f"{count(each.count, 'time')}: {span}"])]


def _error_document(each: ErrorGroup) -> dict[str, Any]:
    first, last = map(msgspec.to_builtins, (each.first, each.last))
    error = msgspec.structs.asdict(each.signature)
    del error["digest"], error["more"]
    return {"test": each.test, **error, "count": each.count, "first": first, "last": last}


def _cause(stored: StoredDiagnosis) -> str:
    return plain(str(stored.document.get("cause")))


def _diagnosis(stored: StoredDiagnosis, cd: str) -> list[Row]:
    document = stored.document
    portable = str((document.get("portable_replay") or {}).get("command", ""))
    return [
        ("Cause", [f"{_cause(stored)}, diagnosed {_when(stored)}"]),
        ("Via", [] if is_same_test(document["test"], stored.test) else [document["test"]]),
        ("Culprit", [str(each) for each in document.get("culprits") or ()]),
        ("State", [str(each.get("name")) for each in document.get("state") or ()]),
        ("Replay", [cd + str(document["replay"])] if document.get("replay") else []),
        ("Anywhere", [portable] if portable not in ("", document.get("replay")) else []),
    ]
