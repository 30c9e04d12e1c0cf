"""The victim passes alone, and fails once other files have been collected."""

from whyred.diagnosis.engine import collected
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.cause import EXPECTED, Cause, Claim, Estimate, Search
from whyred.diagnosis.engine.order_search import fails_like


def searches(case: Case) -> list[Search]:
    def estimate() -> Estimate | None:
        return Estimate(EXPECTED, 2) if case.fails_alone and case.alone.passed else None

    def run() -> Claim | None:
        failure = case.failure
        if not (failure and (proof := collected.find_files(case, fails_like(failure), failure))):
            return None
        then = "With that collected too, but not run: fails"
        return proof.claim(case, CAUSE.name, failure, "alone: passes", then, collected.among(case))

    return [Search(estimate, run)]


CAUSE = Cause(
    "import-time",
    "{fails} because importing another file changes state.",
    "move that change into a fixture that undoes it, then run the replay",
    searches,
)
