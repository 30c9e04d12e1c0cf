"""A diagnosis as a terminal report, and as a JSON document."""

from collections import Counter
from typing import Any

import msgspec
from msgspec.structs import asdict

from whyred.core.errors import RESET_HINT
from whyred.core.ids import Order, file_of, function_of
from whyred.core.text import Row, coloured_diff, count, plain, styled, table, wrapped
from whyred.diagnosis import document as doc
from whyred.diagnosis.model import Diagnosis, Finding, Verdict
from whyred.diagnosis.registry import BY_NAME
from whyred.diagnosis.render import change, conditions, processes, state
from whyred.performance.profile import render_single
from whyred.reports.model import LoggedFailure
from whyred.trials.model.costs import TestCosts
from whyred.trials.model.trial import Failure

MOST_LISTED, MOST_PARTS = 8, 5
VERBS = {
    "failure": "fails",
    "crash": "crashes",
    "hang": "hangs",
    "out-of-memory": "runs out of memory",
}
PLURALS = {
    "fails ": "fail ",
    "crashes ": "crash ",
    "hangs ": "hang ",
    "runs out ": "run out ",
    "it relies on set-up that is not its": "they rely on set-up that is not their",
}
DURING = {"collect": ", in collection", "setup": ", in setup", "teardown": ", in teardown"}
ASK_FOR_LOG = "try again with --from and a -v log of the failing run"
SEPARATE_FINDING = (
    "After that it fails in the same way, so that is a leak too. But it did not run first in the "
    "log, and so is not why that run failed. To see it:"
)
SHARED = (  # For one other test, and for several
    "The other test fails as in the log with this cause, and passes without it.",
    "Each other test fails as in the log with this cause, and passes without it.",
)
NOT_PROVED = "These fail in the same way in the log, but nothing is proved of them."
LABELS = {"inconclusive": "Lead", "not-reproduced": "Tried"}
CURES = {  # By whether the test is brittle, and whether there are several pieces
    (False, False): "With that one piece of state put back: passes.",
    (False, True): "With that state put back: passes.",
    (True, False): "With only that one piece of state supplied: passes.",
    (True, True): "With only that state supplied: passes.",
}
STOPPED = {
    "budget": "the budget ran out; run it again, with a larger --budget, to resume",
    "interrupt": "interrupted; run it again to resume",
    "server": f"to let the search go on, {RESET_HINT}",
}


def as_text(diagnosis: Diagnosis) -> str:
    return f"\n{title(diagnosis)}\n\n{table(rows(diagnosis))}\n\n{ending(diagnosis)}"


def ending(diagnosis: Diagnosis) -> str:
    verdict = diagnosis.verdict
    steps: list[Row] = [
        ("Replay", [verdict.replay] if verdict.replay else []),
        ("Next", [_next_step(diagnosis)]),
        took(diagnosis.trials, diagnosis.saved_trials, diagnosis.seconds),
    ]
    patch = f"{coloured_diff(verdict.fix.diff)}\n" if verdict.fix else ""
    return patch + table(steps)


def took(trials: int, saved_trials: int, seconds: float) -> Row:
    saved = f" ({saved_trials} from an earlier call)" if saved_trials else ""
    return "Took", [f"{count(trials, 'trial')}{saved} in {seconds:.1f} s"]


def title(diagnosis: Diagnosis) -> str:
    verdict, name, text = diagnosis.verdict, plain(diagnosis.test), headline(diagnosis.verdict)
    if diagnosis.also:
        name = count(1 + len(diagnosis.also), "test")
        for one, several in PLURALS.items():
            text = text.replace(one, several, 1)
    colour = "green" if verdict.confirmed else "yellow"
    return f"{styled(name, bold=True)} {styled(text, colour=colour)}"


def headline(verdict: Verdict) -> str:
    text = BY_NAME[verdict.cause].headline.format(fails=VERBS[verdict.symptom or "failure"])
    if len(verdict.culprits) > 1:
        return text.replace("an earlier test leaves", "earlier tests together leave")
    return text


def rows(diagnosis: Diagnosis) -> list[Row]:
    verdict = diagnosis.verdict
    differences = [
        f"{d.name}: {d.logged} in the log, {d.local} here" for d in diagnosis.differences
    ]
    document = document_of(diagnosis)
    logged = None if verdict.confirmed else diagnosis.logged
    cure = (
        CURES[verdict.cause == "brittle", len(document.state) > 1]
        if verdict.leaks and verdict.effects
        else ""
    )
    state_rows = state.rows(document.state, document.suspects)
    if verdict.cause == "collision":
        state_rows = [("Shared", state.shared_lines(each)) for each in document.state]
    also, alike = diagnosis.also, diagnosis.look_alikes
    return [
        ("Tests", [diagnosis.test, *_more_tests(also)] if also else []),
        ("Differs", [] if verdict.confirmed else differences),
        ("Logged", failure_lines(_as_failure(logged)) if logged else []),
        ("Failure", failure_lines(verdict.failure) if verdict.failure else []),
        *_culprit_rows(verdict),
        *conditions.rows(document),
        *change.rows(verdict),
        *state_rows,
        *processes.rows(verdict.processes, verdict.endings),
        (LABELS.get(verdict.cause, "Proof"), wrapped(_proof(diagnosis, cure))),
        ("Alike", [*_more_tests(alike), NOT_PROVED] if alike else []),
        *(_cost_rows(diagnosis.account) if diagnosis.account else []),
        *(("Besides", _finding_lines(each)) for each in diagnosis.other_findings),
        *(("Note", wrapped(note)) for note in diagnosis.notes),
    ]


def failure_lines(failure: Failure) -> list[str]:
    kind = failure.exception or failure.ending
    what = f"{kind}: {failure.message}" if failure.message else kind
    during = DURING.get(failure.phase or "", "")
    return [what, *(f"at {path}:{line}{during}" for path, line in failure.frames[-1:])]


def as_document(diagnosis: Diagnosis) -> dict[str, Any]:
    """Return the diagnosis's document as plain values, ready for JSON."""
    return msgspec.to_builtins(document_of(diagnosis))  # type: ignore[no-any-return]


def document_of(diagnosis: Diagnosis) -> doc.DiagnosisDocument:
    verdict, fix, logged = diagnosis.verdict, diagnosis.verdict.fix, diagnosis.logged
    is_lead = verdict.cause == "inconclusive"
    return doc.DiagnosisDocument(
        test=diagnosis.test,
        cause=verdict.cause,
        symptom=verdict.symptom,
        confirmed=verdict.confirmed,
        failure=failure_entry(verdict.failure),
        logged_failure=failure_entry(_as_failure(logged) if logged else None),
        culprits=verdict.culprits if verdict.confirmed else (),
        other_culprits=verdict.other_culprits if verdict.confirmed else (),
        proof=None if is_lead else verdict.proof,
        lead=doc.LeadEntry(verdict.proof, verdict.culprits) if is_lead else None,
        state=tuple(map(state.leak_entry, state.summarised(verdict.leaks))),
        suspects=tuple(map(state.change_entry, verdict.suspects)),
        factors=tuple(map(conditions.factor_entry, verdict.factors)),
        change=change.entry(verdict.change),
        also=diagnosis.also,
        look_alikes=diagnosis.look_alikes,
        rates=tuple(doc.RateEntry(**asdict(each)) for each in verdict.rates),
        contributors=tuple(doc.ContributorEntry(**asdict(each)) for each in verdict.contributors),
        evidence=tuple(doc.EvidenceEntry(**asdict(each)) for each in diagnosis.evidence),
        processes=tuple(map(processes.process_entry, verdict.processes)),
        endings=tuple(map(processes.ending_entry, verdict.endings)),
        profile=render_single.as_document(diagnosis.account) if diagnosis.account else None,
        replay=verdict.replay,
        portable_replay=verdict.portable_replay,
        fix=doc.FixEntry(fix.diff, fix.verified, fix.applied) if fix else None,
        other_findings=tuple(
            doc.FindingEntry(
                culprits=f.culprits,
                failure=failure_entry(f.failure),
                replay=f.replay,
                portable_replay=f.portable_replay,
            )
            for f in diagnosis.other_findings
        ),
        next=_next_step(diagnosis),
        differences=tuple(doc.DifferenceEntry(**asdict(each)) for each in diagnosis.differences),
        notes=diagnosis.notes,
        stopped=diagnosis.stopped,
        trials=diagnosis.trials,
        saved_trials=diagnosis.saved_trials,
        seconds=round(diagnosis.seconds, 2),
    )


def failure_entry(failure: Failure | None) -> doc.FailureEntry | None:
    if failure is None:
        return None
    place = "{}:{}".format(*failure.frames[-1]) if failure.frames else None
    return doc.FailureEntry(
        failure.ending, failure.phase, failure.exception, failure.message, place
    )


def _as_failure(logged: LoggedFailure) -> Failure:
    return Failure(logged.symptom, logged.phase, logged.exception, logged.message, logged.frames)


def _finding_lines(finding: Finding) -> list[str]:
    return [
        *_listed(finding.culprits),
        *wrapped(SEPARATE_FINDING),
        finding.replay,
    ]


def _cost_rows(costs: TestCosts) -> list[Row]:
    return [("Cost", [f"It {render_single.headline(costs)}"]), *render_single.rows(costs)]


def _proof(diagnosis: Diagnosis, cure: str) -> str:
    verdict, others = diagnosis.verdict, SHARED[len(diagnosis.also) > 1] if diagnosis.also else ""
    confirmed = "Confirmed in fresh processes." if verdict.confirmed and verdict.effects else ""
    return " ".join(filter(None, (verdict.proof.removeprefix("Tried: "), cure, confirmed, others)))


def _next_step(diagnosis: Diagnosis) -> str:
    verdict, fix = diagnosis.verdict, diagnosis.verdict.fix
    if diagnosis.stopped:
        return STOPPED[diagnosis.stopped]
    if fix and fix.verified and any(leak.library for leak in verdict.leaks):
        written = ", now written," if fix.applied else ""
        return f"report it to the library; the patch{written} works around it"
    if fix and fix.applied:
        return f"the patch is verified and written; review {', '.join(fix.patched)}"
    if fix:
        return (
            "the patch is verified; --apply writes it"
            if fix.verified
            else "the patch is not verified; see the notes"
        )
    if verdict.leaks and verdict.effects and not diagnosis.fixing:
        return "add --fix for a verified patch"
    if diagnosis.account and diagnosis.account.advice:
        return "follow the advice"
    if not verdict.confirmed and diagnosis.needs_reset:
        return f"{BY_NAME[verdict.cause].advice}, or {RESET_HINT}"
    if not verdict.confirmed and not diagnosis.knows_order:
        return f"{BY_NAME[verdict.cause].advice}, or {ASK_FOR_LOG}"
    return verdict.advice or BY_NAME[verdict.cause].advice


def _culprit_rows(verdict: Verdict) -> list[Row]:
    culprits = verdict.culprits
    if not verdict.confirmed:
        return [("Suspects", _listed(culprits))]
    if verdict.contributors:
        return []
    if verdict.cause == "second-run":
        return [("Culprit", ["the test itself"])]
    lines = _listed(culprits)
    if len(culprits) == 1:
        lines[0] += f"   1 of {verdict.among}"
    elif culprits:
        lines.append(f"{len(culprits)} of {verdict.among}, in this order; each is needed")
    label = "Needs" if verdict.cause == "brittle" else "Culprits" if culprits[1:] else "Culprit"
    return [(label, lines), *(("Also", _listed(other)) for other in verdict.other_culprits)]


def _more_tests(tests: Order) -> list[str]:
    """List them by function or, if those are many, by file."""
    for part_of, noun in ((function_of, "case"), (file_of, "test")):
        sizes = Counter(map(part_of, tests))
        only = {part_of(test): test for test in tests}
        lines = [f"{p} ({count(n, noun)})" if n > 1 else only[p] for p, n in sizes.most_common()]
        if len(lines) <= MOST_PARTS:
            return lines
    rest = sum(n for _, n in sizes.most_common()[MOST_PARTS - 1 :])
    return [*lines[: MOST_PARTS - 1], f"and {rest:,} more (--json lists them)"]


def _listed(tests: Order) -> list[str]:
    if len(tests) <= MOST_LISTED:
        return list(tests)
    return [f"{len(tests) - MOST_LISTED:,} tests (--json lists them), then", *tests[-MOST_LISTED:]]
