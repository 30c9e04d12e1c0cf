"""Find packages with which the victim flips, narrow them down, and prove the result."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property, partial

from msgspec.structs import replace

from whyred.core.packages import canonical
from whyred.core.search.shrinking import split
from whyred.diagnosis.causes.dependency.attempts import attempts
from whyred.diagnosis.causes.dependency.evidence import TODAYS_PINS, Evidence, Source
from whyred.diagnosis.causes.dependency.experiments import PackageExperiments
from whyred.diagnosis.causes.dependency.narrowing import PYTHON, Boundary, Pins, differing, narrow
from whyred.diagnosis.causes.dependency.usage import Usage
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.cause import Claim
from whyred.diagnosis.engine.proof import alone_trial
from whyred.diagnosis.model import Factor
from whyred.reports.model import Toolchain
from whyred.trials.model.code import Unavailable
from whyred.trials.packages.project import ProjectFiles

ABSENT = "absent"
MOST_PARTS, MOST_NAMED = 8, 3
NO_GREEN = "pass --good with the log, `pip freeze` or lock file of a green run"
OUT_OF_DATE = "install the project's requirements again, as your packages do not match them"
NO_VERSIONS = "the log does not show which were installed; have CI run `pip freeze`"


class PackageSearch:
    def __init__(self, case: Case, cause: str) -> None:
        self.case, self.cause = case, cause
        self.has_read_files = self.has_versions = self.has_tried = False
        self.has_a_reason = False  # Whether the answer says why something was not tried

    @cached_property
    def experiments(self) -> PackageExperiments:
        return PackageExperiments(self.case)

    @cached_property
    def usage(self) -> Usage:
        return Usage(self.case, self.experiments.installed)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.case, self.usage)

    def by_files(self) -> Claim | None:
        self.has_read_files = True
        claim = self._search(Evidence.in_files)
        if not (self.case.fails_alone or self.has_versions):
            self._say_if_nothing_is_known(NO_VERSIONS)
        return claim

    def by_todays_pins(self) -> Claim | None:
        return self._search(Evidence.in_todays_files)

    def by_date(self) -> Claim | None:
        claim = self._search(Evidence.by_date)
        if not (self.has_tried or (self.has_versions and self.case.sources.green_file)):
            self._say_if_nothing_is_known(NO_GREEN)
        return claim

    def _say_if_nothing_is_known(self, advice: str) -> None:
        if not self.has_a_reason:
            self._left_untried(f"Other versions of its packages were not tried: {advice}.")

    def _left_untried(self, text: str) -> None:
        self.has_a_reason = True
        self.case.untried += [] if text in self.case.untried else [text]

    def _search(self, sources: Callable[[Evidence], Iterable[Source]]) -> Claim | None:
        case, files = self.case, ProjectFiles(self.case.executor.setup.project)
        is_told = case.sources.green_file or case.logged_toolchain != Toolchain()
        if not (is_told or files.top or files.texts):
            return None
        try:
            for source in case.allowance.in_time(sources(self.evidence), 3):
                self.has_versions |= bool(source.stated.versions.keys() - {"pytest"})
                if changes := self._flipping(source):
                    return self._claim(source, narrow(self.experiments, changes))
        except Unavailable as reason:
            self._left_untried(f"We could not try other versions of its packages: {reason}.")
        return None

    def _flipping(self, source: Source) -> Pins | None:
        try:
            for pins in attempts(source, self.experiments, self.usage):
                self.has_tried |= bool(pins)
                if found := self._flipping_part(self._installable(pins, source), source):
                    return {name: found[name] for name in self.usage.in_order(set(found))}
        except Unavailable as reason:
            self._left_untried(f"We could not try all of {source.label}: {reason}.")
        return None

    def _installable(self, pins: Pins, source: Source) -> Pins:
        packages = {name: version for name, version in pins.items() if name != PYTHON}
        self.case.executor.progress(f"comparing the packages with {source.label}")
        problems = self.case.executor.environments.problems(packages, pins.get(PYTHON))
        for reason in dict.fromkeys(problems.values()):
            names = [f"{name} {pins[name]}" for name in problems if problems[name] == reason]
            more = f" and {len(names) - MOST_NAMED:,} more" if names[MOST_NAMED:] else ""
            what = f"{', '.join(names[:MOST_NAMED])}{more}, from {source.label}"
            self._left_untried(f"We did not try {what}: {reason}.")
        if self.case.fails_alone:  # The replay then installs nothing, so it need not know why.
            self.case.executor.environments.also_needed |= packages.keys() - problems.keys()
        return {name: version for name, version in pins.items() if name not in problems}

    def _flipping_part(self, pins: Pins, source: Source) -> Pins | None:
        """If the victim fails in another way, add what those releases need, then try each half."""
        experiments, groups = self.experiments, [pins] if pins else []
        for group in self.case.allowance.in_time(groups, 2):
            if (flips := experiments.flips(group)) is None:
                if experiments.outcome(group).refused:
                    return None
                wanted = [f"{n}=={v}" for n, v in group.items() if v and n != PYTHON]
                with suppress(Unavailable):
                    whole = group | experiments.resolved(wanted, group, source.stated.versions)
                    if experiments.flips(whole):
                        return whole
            if flips:
                return group
            if flips is None and len(group) > 1 and len(groups) < MOST_PARTS:
                groups += ({name: group[name] for name in part} for part in split((*group,), 2))
        if pins and experiments.flips(pins) is None:
            outcome = experiments.outcome(pins)
            how = outcome.reason or "the test then neither passes nor fails in this way"
            self._left_untried(f"The packages of {source.label} decided nothing: {how}.")
        return None

    def _claim(self, source: Source, found: Boundary) -> Claim | None:
        case, experiments = self.case, self.experiments
        red, green = (found.usual, found.flipped)[:: 1 if case.fails_alone else -1]
        values = [experiments.conditions(red), experiments.conditions(green)]
        flip = experiments.sweep.find(values)
        if not flip or flip.failing != experiments.sweep.trial(values[0]):
            lead = f"It flipped with the {' and '.join(found.names)} of {source.label}"
            case.suspect(experiments.sweep.latest, (), f"{lead}, but that did not repeat.")
            return None
        factors = (Factor(n, red[n] or ABSENT, green[n] or ABSENT) for n in found.names)
        why = " ".join([self._origin(source, found), *self._companions(found, red, green)])
        claim = flip.claim(self.cause, *factors, why=f"{why} {' '.join(found.doubts)}".strip())
        claim = claim._replace(explain=partial(self._name_the_commit, found.names, red, green))
        if case.fails_alone:  # This replay passes once the user has installed a good release.
            advice = OUT_OF_DATE if source.label == TODAYS_PINS else ""
            verdict = replace(claim.verdict, failure=case.failure, advice=advice)
            return claim._replace(verdict=verdict, red=alone_trial(case))
        return claim

    def _origin(self, source: Source, found: Boundary) -> str:
        installed, name = self.experiments.installed, found.names[0]
        here = self.experiments.here.get(name, ABSENT)
        text = f"Found by comparing with {source.label}; here {name} is {here}."
        users = [
            n for n in sorted(self.usage.named - {name}) if name in installed.with_requirements([n])
        ]
        asked_for = {canonical(each.name) for each in self.evidence.history.today.requirements}
        is_indirect = users and name not in asked_for | self.usage.named
        return f"{text} It comes with {users[0]}." if is_indirect else text

    def _companions(self, found: Boundary, red: Pins, green: Pins) -> list[str]:
        here = self.experiments.here
        moving = differing(red, green, here)
        sentences, both = [], []
        for name in (each for each in red | green if each not in found.names):
            fails, passes = (side.get(name, here.get(name)) or ABSENT for side in (red, green))
            if name in moving:
                sentences.append(f"{name} has to move with it, from {passes} to {fails}.")
            elif fails != here.get(name, ABSENT):
                both.append(f"{name} {fails}")
        return sentences + ([f"Both sides also need {', '.join(both)}."] if both else [])

    def _name_the_commit(self, names: tuple[str, ...], red: Pins, green: Pins) -> None:
        for name in (each for each in names if each != PYTHON):
            with suppress(Unavailable):
                if change := self.evidence.history.change(name, red[name], green[name]):
                    return self.case.amend(change=change)
