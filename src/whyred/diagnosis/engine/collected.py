"""Find the files whose collection alone decides the victim's outcome."""

from pathlib import PurePosixPath

from whyred.core.ids import Order, file_of
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.order_search import Hit, OrderSearch
from whyred.diagnosis.engine.proof import Proof, prove
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure, Trial

COLLECTED = "with the culprits collected"


def find_files(case: Case, hit: Hit, failure: Failure) -> Proof | None:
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


def among(case: Case) -> str:
    return f"{len(case.executor.suite.files) - 1:,} other files"
