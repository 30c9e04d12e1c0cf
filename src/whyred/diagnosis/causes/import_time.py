"""The victim's outcome depends on which other files have been collected."""

from pathlib import PurePosixPath

from whyred.core.ids import Order, file_of
from whyred.diagnosis.engine.case import Inquiry
from whyred.diagnosis.engine.order_search import Chase, Hit, fails_like, passes
from whyred.diagnosis.engine.proof import Proof, in_words, plain_trial, prove
from whyred.diagnosis.model import Verdict
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure, Trial
from whyred.trials.replays import replay_command

COLLECTED = "with the culprits collected"


def explain(inquiry: Inquiry, failure: Failure) -> Verdict | None:
    """It fails once the whole suite has been collected."""
    if not (proof := _find_files(inquiry, fails_like(failure), failure)):
        return None
    return Verdict(
        "import-time",
        proof.outcome.failure,
        proof.culprits,
        effects=(proof.effect(failure),),
        order=inquiry.before,
        among=_among(inquiry),
        proof=in_words(proof, "alone: passes", "With that collected too, but not run: fails"),
        replay=replay_command(inquiry.lab, proof.trial),
    )


def explain_reliance(inquiry: Inquiry, failure: Failure) -> Verdict | None:
    """It fails unless the whole suite has been collected."""
    if not (proof := _find_files(inquiry, passes, failure)):
        return None
    return Verdict(
        "brittle",
        failure,
        proof.culprits,
        effects=(proof.effect(failure),),
        order=inquiry.before,
        among=_among(inquiry),
        proof=in_words(proof, "alone: fails", "With that collected too, but not run: passes"),
        replay=replay_command(inquiry.lab, plain_trial(inquiry.lab, Trial((inquiry.victim,)))),
    )


def _find_files(inquiry: Inquiry, hit: Hit, failure: Failure) -> Proof | None:
    suite, own = inquiry.lab.suite, file_of(inquiry.victim)
    sequence = dict.fromkeys((*suite.conftests, *suite.files, own))

    def trial_of(files: Order) -> Trial:
        wanted = {*files, own}
        return Trial((inquiry.victim,), Conditions(tuple(f for f in sequence if f in wanted)))

    chase = Chase(inquiry, hit, trial_of)
    chase.on_progress = lambda known: inquiry.suspect(
        failure, known, "Its outcome changed when these files were collected too."
    )
    others = tuple(file for file in suite.files if file != own)
    if not (found := chase.first([(), others, suite.conftests], "collecting other files")):
        return None
    culprits = chase.narrow((), found)
    # Collecting a file also imports the conftest.py files above it.
    folders = {folder for culprit in culprits for folder in PurePosixPath(culprit).parents}
    folders -= set(PurePosixPath(own).parents)
    above = [(file,) for file in suite.conftests if PurePosixPath(file).parent in folders]
    return prove(chase, chase.first(above) or culprits, COLLECTED)


def _among(inquiry: Inquiry) -> str:
    return f"{len(inquiry.lab.suite.files) - 1:,} other files"
