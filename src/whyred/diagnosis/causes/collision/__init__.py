"""The victim fails while the culprit runs in another worker, of xdist or of Django."""

from collections.abc import Iterable

from whyred.core.ids import Order
from whyred.diagnosis.causes.collision.search import searches
from whyred.diagnosis.causes.collision.sharing import sharers
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.cause import Cause, Suspects
from whyred.trials.executor import TrialExecutor
from whyred.trials.model.records import Traits


def _suspects(executor: TrialExecutor, tests: Iterable[Traits]) -> list[Order]:
    """No order shows a collision, so a hunt tries the tests that share a file or a port."""
    touches = (touch for test in tests for touch in test.touches)
    return sharers(touches) if executor.configuration.is_parallel else []


def _patch(case: Case) -> None:
    from whyred.diagnosis.causes.collision.patch import offer_its_own  # Only --fix needs it.

    offer_its_own(case)


CAUSE = Cause(
    "collision",
    "{fails} when another test runs at the same time, in another worker.",
    "give each test its own: tmp_path for a file, port 0 for a socket",
    searches,
    patch=_patch,
    suspects=Suspects("beside a test with the same file or port", _suspects),
    is_slow=True,
    is_shared=False,
)
