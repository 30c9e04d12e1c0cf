"""Offer the undoing of the guilty lines as a patch, if the other tests allow it."""

from msgspec.structs import replace

from whyred.core.code.patching import is_exact, make_fix
from whyred.diagnosis.engine.case import Case
from whyred.trials.model.code import Code
from whyred.trials.model.trial import Trial

MOST_NAMED = 3


def offer_the_undo(case: Case) -> None:
    passing, checkout = case.lead.passing, case.executor.runner.copies.checkout
    undone = passing.code if passing and passing.code else Code()
    originals = {path: checkout.read(Code(), path) for path, _ in undone.edits}
    if not undone.edits:
        case.note("There is no patch, as we did not find the lines of that change.")
        return
    if None in (*originals.values(), *(contents for _, contents in undone.edits)):
        case.note("The undo adds or removes a file, so apply it yourself: --json has the diff.")
        return
    before = {path: contents or b"" for path, contents in originals.items()}
    after = {path: contents or b"" for path, contents in undone.edits}
    fix = make_fix(str(checkout.top), before, after, verified=False)
    if not is_exact(fix.diff):
        case.note("There is no patch, as those lines hold a secret or are not UTF-8 text.")
        return
    if problem := _harm(case, undone):
        case.note(problem)
    case.amend(fix=replace(fix, verified=not problem))


def _harm(case: Case, undone: Code) -> str:
    """Run the suite on both versions, and say what the undo breaks."""
    if "order" not in case.executor.runner.capabilities:  # The command is all the tests there are.
        return ""
    tests = case.executor.suite.tests or (case.victim,)
    trials = [Trial(tests, start="fresh", reports_all=True, code=code) for code in (Code(), undone)]
    today, patched = (outcome for _, outcome in case.run_all("checking the patch", trials))
    if len(today.results) < len(tests):
        return f"The patch is not verified, as the suite did not run to its end: {today.reason}."
    statuses = [result.status for result in patched.results] + ["not-run"] * len(tests)
    broken = [
        test
        for test, result, status in zip(tests, today.results, statuses, strict=False)
        if result.status == "passed" and status != "passed"
    ]
    more = f" and {len(broken) - MOST_NAMED:,} more" if broken[MOST_NAMED:] else ""
    named = f"{', '.join(broken[:MOST_NAMED])}{more}"
    return f"The change is needed too: with it undone, {named} no longer passed." if broken else ""
