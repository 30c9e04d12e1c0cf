"""The victim's outcome depends on which other files have been collected."""

from pathlib import PurePosixPath

from whyred.core.ids import Order, file_of
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.order_search import Hit, OrderSearch, fails_like, passes
from whyred.diagnosis.engine.proof import Proof, in_words, plain_trial, prove
from whyred.diagnosis.model import Verdict
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure, Trial
from whyred.trials.replays import replay_command

COLLECTED = "with the culprits collected"


def explain(case: Case, failure: Failure) -> Verdict | None:
    """It fails once the whole suite has been collected."""
    if not (proof := _find_files(case, fails_like(failure), failure)):
        return None
    return Verdict(
        "import-time",
        proof.outcome.failure,
        proof.culprits,
        effects=(proof.effect(failure),),
        order=case.before,
        among=_among(case),
        proof=in_words(proof, "alone: passes", "With that collected too, but not run: fails"),
        replay=replay_command(case.executor, proof.trial),
    )


def explain_reliance(case: Case, failure: Failure) -> Verdict | None:
    """It fails unless the whole suite has been collected."""
    if not (proof := _find_files(case, passes, failure)):
        return None
    return Verdict(
        "brittle",
        failure,
        proof.culprits,
        effects=(proof.effect(failure),),
        order=case.before,
        among=_among(case),
        proof=in_words(proof, "alone: fails", "With that collected too, but not run: passes"),
        replay=replay_command(case.executor, plain_trial(case.executor, Trial((case.victim,)))),
    )


def _find_files(case: Case, hit: Hit, failure: Failure) -> Proof | None:
    suite, own = case.executor.suite, file_of(case.victim)
    sequence = dict.fromkeys((*suite.conftests, *suite.files, own))

    def trial_of(files: Order) -> Trial:
        wanted = {*files, own}
        return Trial((case.victim,), Conditions(tuple(f for f in sequence if f in wanted)))

    search = OrderSearch(case, hit, trial_of)
    search.on_progress = lambda known: case.suspect(
        failure, known, "Its outcome changed when these files were collected too."
    )
    others = tuple(file for file in suite.files if file != own)
    if not (found := search.first([(), others, suite.conftests], "collecting other files")):
        return None
    culprits = search.narrow((), found)
    # Collecting a file also imports the conftest.py files above it.
    folders = {folder for culprit in culprits for folder in PurePosixPath(culprit).parents}
    folders -= set(PurePosixPath(own).parents)
    above = [(file,) for file in suite.conftests if PurePosixPath(file).parent in folders]
    return prove(search, search.first(above) or culprits, COLLECTED)


def _among(case: Case) -> str:
    return f"{len(case.executor.suite.files) - 1:,} other files"
