"""The victim flips with the locale: its text encoding, numbers, names or sort order."""

import os
from collections.abc import Iterator

from whyred.diagnosis.engine import lines
from whyred.diagnosis.engine import sweep as factor
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.model import Factor, Verdict
from whyred.trials import locales
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.trial import Failure

EXPERIMENT = "in other locales"
USUAL = ("C.UTF-8", locales.ASCII)
# These take a second or two to build where they are not installed.
FOREIGN = ("en_US.UTF-8", "de_DE.UTF-8", "tr_TR.UTF-8")
TELLING = {"locale", "gettext", "LANG", "LC_ALL", "setlocale"}


def explain(case: Case, failure: Failure | None, likely: bool) -> Verdict | None:
    if os.name != "posix":
        return None
    sweep = factor.Sweep(case, failure, EXPERIMENT)
    if not (flip := sweep.find(_locales(case), 0.1 if likely else factor.GLANCE)):
        return None
    fails, passes = (str(trial.conditions.locale) for trial in (flip.failing, flip.passing))
    why = f"Under {locales.ASCII}, the default encoding is ASCII." * (fails == locales.ASCII)
    factor.verdict(case, "locale", flip, Factor("LC_ALL", fails, passes), why=why)
    return lines.by_comparing(case, flip)


def _locales(case: Case) -> Iterator[Conditions]:
    """Python ignores all of a locale but its encoding, until some code asks for more."""
    footprint, mentions = case.footprint, case.executor.suite.mentions
    asks = not TELLING.isdisjoint(footprint.names)
    asks |= any(call.startswith("subprocess.") for call in footprint.calls)
    asks |= any(call.startswith(("locale.", "_locale.")) for call in footprint.calls)
    asks |= any("setlocale" in names for names in mentions.helpers.values())
    for name in USUAL + FOREIGN * asks:
        if locales.variables(name, case.executor.workspace.folder):
            yield Conditions(locale=name)
