"""Every cause that whyred can find. Of equally promising searches, the earlier goes first."""

from importlib import import_module

from whyred.diagnosis.engine.cause import Cause

MODULES = (  # In `whyred.diagnosis.causes`; each defines CAUSE.
    "polluted",
    "stored_data",
    "brittle",
    "second_run",
    "import_time",
    "accumulation",
    "collision",
    "hash_seed",
    "randomness",
    "clock",
    "timezone",
    "locale",
    "environment",
    "local_file",
    "unordered",
    "time_limit",
    "race",
    "change",
    "dependency",
    "broken",
)
CAUSES: tuple[Cause, ...] = tuple(
    import_module(f"whyred.diagnosis.causes.{name}").CAUSE for name in MODULES
)

# The answers that name no cause
NOT_REPRODUCED = Cause(
    "not-reproduced", "did not fail here.", "compare `whyred env` here and where it failed"
)
INCONCLUSIVE = Cause("inconclusive", "has no proved cause yet.", "follow the lead")
BY_NAME = {cause.name: cause for cause in (*CAUSES, NOT_REPRODUCED, INCONCLUSIVE)}
