"""A diagnosis as a report for people, and as a JSON document."""

from typing import Any

import click
import msgspec

from whyred.model.diagnosis import Diagnosis, Verdict
from whyred.model.secrets import mask
from whyred.model.trial import Failure, Order
from whyred.render.text import Row, count, plain, table, wrapped

MOST_LISTED = 8
VERBS = {
    "failure": "fails",
    "crash": "crashes",
    "hang": "hangs",
    "out-of-memory": "runs out of memory",
}
HEADLINES = {
    "polluted": "{fails} because an earlier test leaves state behind.",
    "brittle": "{fails} because it relies on set-up that is not its own.",
    "second-run": "{fails} when it has run before: it leaves state behind.",
    "import-time": "{fails} because importing another file changes state.",
    "broken": "is broken: it {fails} whatever we vary.",
    "not-reproduced": "did not fail here.",
    "inconclusive": "has no proved cause yet.",
}
NEXT = {
    "polluted": "make the culprit undo its change, then run the replay",
    "brittle": "give the test that set-up itself, then run the replay",
    "second-run": "make the test undo its change, then run the replay",
    "import-time": "move that change into a fixture that undoes it, then run the replay",
    "broken": "debug it as any other failure; the order is not to blame",
    "not-reproduced": "pass --from with a -v log of the failing run; compare `whyred env` on both",
    "inconclusive": "follow the lead, or try again with --from and a -v log",
}
STOPPED = {
    "budget": "the budget ran out; run it again, with a larger --budget, to resume",
    "interrupt": "interrupted; run it again to resume",
}


def as_text(diagnosis: Diagnosis) -> str:
    verdict = diagnosis.verdict
    verb = VERBS[verdict.failure.symptom if verdict.failure else "failure"]
    headline = HEADLINES[verdict.cause].format(fails=verb)
    if len(verdict.culprits) > 1:
        headline = headline.replace("an earlier test leaves", "earlier tests together leave")
    colour = "green" if verdict.confirmed else "yellow"
    differences = [
        f"{d.name}: {d.logged} in the log, {d.local} here" for d in diagnosis.differences
    ]
    findings: list[Row] = [
        ("Differs", [] if verdict.confirmed else differences),
        ("Failure", failure_lines(verdict.failure) if verdict.failure else []),
        *_culprit_rows(verdict),
        ("Lead" if verdict.cause == "inconclusive" else "Proof", wrapped(verdict.proof)),
        *(("Note", wrapped(note)) for note in diagnosis.notes),
    ]
    saved = f" ({diagnosis.saved_trials} from an earlier call)" if diagnosis.saved_trials else ""
    steps: list[Row] = [
        ("Replay", [verdict.replay] if verdict.replay else []),
        ("Next", [STOPPED[diagnosis.stopped] if diagnosis.stopped else NEXT[verdict.cause]]),
        ("Took", [f"{count(diagnosis.trials, 'trial')}{saved} in {diagnosis.seconds:.1f} s"]),
    ]
    title = f"{click.style(plain(diagnosis.test), bold=True)} {click.style(headline, fg=colour)}"
    return f"\n{title}\n\n{table(findings)}\n\n{table(steps)}"


def failure_lines(failure: Failure) -> list[str]:
    kind = failure.exception or failure.ending
    what = f"{kind}: {mask(failure.message)}" if failure.message else kind
    during = f", in {failure.phase}" if failure.phase in ("setup", "teardown") else ""
    return [what, *(f"at {path}:{line}{during}" for path, line in failure.frames[-1:])]


def as_document(diagnosis: Diagnosis) -> dict[str, Any]:
    verdict = diagnosis.verdict
    lead = {"summary": verdict.proof, "tests": verdict.culprits}
    return {
        "format": 1,
        "test": diagnosis.test,
        "cause": verdict.cause,
        "symptom": verdict.failure.symptom if verdict.failure else None,
        "confirmed": verdict.confirmed,
        "failure": failure_document(verdict.failure),
        "culprits": verdict.culprits if verdict.confirmed else [],
        "other_culprits": verdict.other_culprits if verdict.confirmed else [],
        "lead": lead if verdict.cause == "inconclusive" else None,
        "state": [],
        "suspects": [],
        "factors": [],
        "evidence": msgspec.to_builtins(diagnosis.evidence),
        "processes": [],
        "replay": verdict.replay,
        "fix": None,
        "differences": msgspec.to_builtins(diagnosis.differences),
        "notes": diagnosis.notes,
        "stopped": diagnosis.stopped,
        "trials": diagnosis.trials,
        "saved_trials": diagnosis.saved_trials,
        "seconds": round(diagnosis.seconds, 2),
    }


def failure_document(failure: Failure | None) -> dict[str, Any] | None:
    if failure is None:
        return None
    return {
        "ending": failure.ending,
        "phase": failure.phase,
        "exception": failure.exception,
        "message": mask(failure.message),
        "raised_at": "{}:{}".format(*failure.frames[-1]) if failure.frames else None,
    }


def _culprit_rows(verdict: Verdict) -> list[Row]:
    culprits = verdict.culprits
    if not verdict.confirmed:
        return [("Suspects", _listed(culprits))]
    if verdict.cause == "second-run":
        return [("Culprit", ["the test itself"])]
    lines = _listed(culprits)
    if len(culprits) == 1:
        lines[0] += f"   1 of {verdict.among}"
    elif culprits:
        lines.append(f"{len(culprits)} of {verdict.among}, in this order; each is needed")
    label = "Needs" if verdict.cause == "brittle" else "Culprits" if culprits[1:] else "Culprit"
    return [(label, lines), *(("Also", _listed(other)) for other in verdict.other_culprits)]


def _listed(tests: Order) -> list[str]:
    if len(tests) <= MOST_LISTED:
        return list(tests)
    return [f"{len(tests) - MOST_LISTED:,} tests (--json lists them), then", *tests[-MOST_LISTED:]]
