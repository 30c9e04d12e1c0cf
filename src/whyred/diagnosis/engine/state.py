"""Find which of a culprit's changes decides the victim's outcome, and which line made it."""

import re
from ast import literal_eval
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from copy import copy
from itertools import chain, groupby, islice, repeat

from msgspec.structs import replace

from whyred.core.ids import function_of
from whyred.core.search.shrinking import shrink
from whyred.diagnosis.engine.case import Case
from whyred.diagnosis.engine.order_search import fails_like
from whyred.diagnosis.engine.proof import ordered_forms
from whyred.diagnosis.engine.ranking import rank_changes
from whyred.diagnosis.model import Effect
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.state import Change, Findings, Frame, Inspection, Leak, Write
from whyred.trials.model.trial import Outcome, Trial

Changes = tuple[Change, ...]
Patch = tuple[tuple[str, bytes], ...]

MOST_LEAKS, MOST_SUSPECTS, FIRST_GUESSES = 4, 3, 2
MOST_HOLDERS, MOST_WATCHED = 40, 50
CAPTURED = "captured"
CACHE_LIKE = re.compile(r"cache|memo", re.I)
PATCHING = {"monkeypatch", "mocker", "patch", "environ", "setattr"}


def locate(
    case: Case, effect: Effect, *, brittle: bool, known: Changes = (), patch: Patch = ()
) -> tuple[tuple[Leak, ...], Changes]:
    """Return the proved leaks, or else a few suspects. `known` cured another set of culprits.

    Without any one culprit the effect is gone, so each one's own changes must hold a cure.
    """
    last = len(effect.culprits) - 1
    search = _Search(case, effect, last, brittle, patch)
    leaks = (known and search.same_as(known)) or search.leaks(thorough=True)
    if not leaks:
        return (), search.suspects
    if not patch:
        leaks = search.with_captures(leaks)
    if not leaks[0].library:
        for index in reversed(range(last if last < MOST_LEAKS else 0)):
            more = _Search(case, effect, index, brittle, patch).leaks(thorough=False)
            if len(leaks) + len(more) <= MOST_LEAKS:
                leaks = more + leaks
    return leaks, ()


def begin_locating(case: Case, effect: Effect) -> None:
    """Start the first trial of `locate`, which would leave the other cores idle."""
    case.begin_early(_Search(case, effect, len(effect.culprits) - 1, False, ()).listing)


def locate_holders(case: Case, effect: Effect) -> tuple[Leak, ...]:
    """Return the one container or object through which the culprits together keep a resource."""
    search = _Search(case, effect, 0, brittle=False, patch=(), through=len(effect.culprits) - 1)
    return search.holder()


class _Search:
    """Searches one culprit's changes. A cure is put back; what a brittle test needs is kept."""

    def __init__(
        self,
        case: Case,
        effect: Effect,
        index: int,
        brittle: bool,
        patch: Patch,
        through: int | None = None,
    ):
        self.case, self.effect, self.brittle = case, effect, brittle
        self.culprit = effect.culprits[index]
        self.experiment = "state: supplying it" if brittle else "state: putting it back"
        self.pool: Changes = ()  # For a brittle test, all that is put back unless it is kept
        self.suspects: Changes = ()
        confirmed = effect.trial
        is_file = "::" not in self.culprit
        conditions = confirmed.conditions
        if conditions.after_itself:
            self.window = Inspection()
        else:
            self.window = Inspection(file=self.culprit) if is_file else Inspection(index, through)
            if not is_file:
                conditions = Conditions(leftovers_at=conditions.leftovers_at)
        # Runs from one checkpoint share the culprit's luck, so an unsteady effect cannot use one.
        reuse = (through or self.window.test) == len(confirmed.order) - 2 and effect.is_steady
        reuse &= not conditions.leftovers_at
        self.trial = Trial(confirmed.order, conditions, pause=reuse, resume=reuse, patch=patch)

    @property
    def listing(self) -> Trial:
        return replace(self.trial, inspection=replace(self.window, listing=True))

    def leaks(self, *, thorough: bool) -> tuple[Leak, ...]:
        tiers = rank_changes(self._list_changes(), self.case.footprint)
        likely = (c for c in tiers[0] + tiers[1] + tiers[2] if c.root != "pytestconfig")
        self.suspects = tuple(islice(likely, MOST_SUSPECTS))
        if self.brittle and not self._choose_pool(tiers):
            return ()
        guesses = _guesses(tiers, self.case.allowance.in_time) if thorough else _own(tiers[0])
        if self.trial.conditions.leftovers_at:
            guesses = chain(_leftovers(sum(tiers, ())), guesses)
        if not (found := self._first(guesses)):
            return ()
        # Shrinking prefers what comes last.
        return self._confirm(shrink(found[::-1], self._first)[::-1])

    def with_captures(self, leaks: tuple[Leak, ...]) -> tuple[Leak, ...]:
        """Where a first import is to blame, find what a later one would have set otherwise."""
        imports = {
            str(literal_eval(leak.change.key)): leak
            for leak in leaks
            if leak.change.kind == "module" and leak.change.was_absent and leak.change.key
        }
        if self.brittle or not imports or self.window.test is None:
            return leaks
        search = copy(self)
        search.window = replace(self.window, import_again=tuple(imports))
        search.trial = replace(self.trial, pause=False, resume=False)
        listed = (change for change in search._list_changes() if change.kind == CAPTURED)
        ranked = sum(rank_changes(tuple(listed), self.case.footprint), ())
        found = search._first(_own(ranked))
        if not (found and (proved := search._confirm(shrink(found[::-1], search._first)[::-1]))):
            return leaks
        captured = tuple(self._at_import(leak, imports[leak.change.root]) for leak in proved)
        return tuple(
            replace(leak, captured=captured) if leak in imports.values() else leak for leak in leaks
        )

    def _at_import(self, leak: Leak, imported: Leak) -> Leak:
        """Lead from the line that imported the module to the module's own line, if it has one."""
        if not (place := leak.change.captured_at):
            return replace(leak, write=imported.write, code=imported.code)
        frame = Frame(*place, "<module>")
        callers = imported.write.frames if imported.write else ()
        return replace(leak, write=Write((*callers, frame)), code=self._source(frame))

    def holder(self) -> tuple[Leak, ...]:
        tiers = rank_changes(self._list_changes(), self.case.footprint)
        owners: dict[str, list[Change]] = {}
        for change in sum(tiers[:3], ()):
            is_variable = change.kind == "attribute" or change.root_kind == "process"
            owners.setdefault(change.name if is_variable else change.owner, []).append(change)
        groups = map(tuple, islice(owners.values(), MOST_HOLDERS))
        return self._confirm(found) if (found := self._first(groups)) else ()

    def same_as(self, known: Changes) -> tuple[Leak, ...]:
        trial = replace(self._trial_of(known, watch=known), pause=False, resume=False)
        tries = 1 if self.effect.is_steady else self.effect.tries
        outcomes = [outcome for _, outcome in self.case.run_all(self.experiment, [trial] * tries)]
        findings = outcomes[0].findings
        names = {change.name for change in findings.changes} if findings else set()
        if findings and all(o.passed for o in outcomes) and names == {c.name for c in known}:
            return self._leaks_of(findings.changes, findings)
        return ()

    def _list_changes(self) -> Changes:
        """Take the changes from a run in which looking at them made no difference."""
        for _ in range(1 if self.effect.is_steady else self.effect.tries):
            outcome = self.case.run("state: only looking", self.listing)
            if outcome.findings and (outcome.passed if self.brittle else outcome.failure):
                return outcome.findings.changes
        return ()

    def _choose_pool(self, tiers: list[Changes]) -> bool:
        """With nothing supplied, it must fail as it does alone. Undoing more can break it worse."""
        for count in (2, 1, 3, 4):
            self.pool = sum(tiers[:count], ())
            outcome = self.case.run("state: supplying nothing", self._trial_of(()))
            if fails_like(self.effect.failure)(outcome):
                del tiers[count:]
                tiers += [()] * (4 - count)
                return True
        return False

    def _trial_of(self, changes: Changes, watch: Changes = ()) -> Trial:
        kept = set(changes)
        put_back = tuple(c for c in self.pool if c not in kept) if self.brittle else changes
        inspection = replace(self.window, put_back=put_back, watch=watch)
        return replace(self.trial, inspection=inspection)

    def _first(self, candidates: Iterable[Changes]) -> Changes | None:
        asked: list[Changes] = []

        def trials() -> Iterator[Trial]:
            for candidate in candidates:
                asked.append(candidate)
                yield self._trial_of(candidate)

        with closing(self.case.run_all(self.experiment, trials())) as results:
            for index, (trial, outcome) in enumerate(results):
                if outcome.passed and (self.effect.is_steady or self._always_passes(trial)):
                    return asked[index]
        return None

    def _always_passes(self, trial: Trial) -> bool:
        # Twice the tries, since many candidates get the chance to be lucky
        tries = 0 if self.brittle else self.effect.tries * (1 if self.effect.is_steady else 2)
        with closing(self.case.run_all(self.experiment, repeat(trial, tries))) as results:
            return all(outcome.passed for _, outcome in results)

    def _confirm(self, changes: Changes) -> tuple[Leak, ...]:
        """Confirm them in a fresh process, which also watches for the lines that write them."""
        executor, case = self.case.executor, self.case
        if self._ending_fixtures_cures(changes):
            return ()
        watch = () if self.window.import_again else changes[:MOST_WATCHED]
        watched = replace(self._trial_of(changes, watch), pause=False, resume=False)
        forms = list(ordered_forms(executor, watched))
        if self.effect.trial.plain is None and self.effect.trial.conditions.files is None:
            del forms[:-1]  # The effect itself needed the whole suite collected.
        early = executor.submit(forms[0])
        try:
            if self.effect.is_steady and not self._always_passes(self._trial_of(changes)):
                return ()
            experiment = f"{self.experiment}, in a fresh process"
            outcome = case.wait(experiment, early)
        finally:
            early.cancel()
        retries = forms[1:] + forms[-1:] * (0 if self.effect.is_steady else self.effect.tries)
        while not self._is_cured(outcome) and retries:
            outcome = case.run(experiment, retries.pop(0))
        if not (self._is_cured(outcome) and outcome.findings):
            return ()
        return self._leaks_of(
            changes if self.brittle else outcome.findings.changes, outcome.findings
        )

    def _ending_fixtures_cures(self, changes: Changes) -> bool:
        """A fixture is ended before its changes are put back, and that alone must not be enough."""
        names = tuple(dict.fromkeys(change.fixture for change in changes if change.fixture))
        trial = replace(self.trial, inspection=replace(self.window, ends=names))
        tries = 1 if self.effect.is_steady else self.effect.tries
        runs = (self.case.run("state: ending its fixture", trial) for _ in range(tries))
        return bool(names) and not self.brittle and not any(each.failure for each in runs)

    def _is_cured(self, outcome: Outcome) -> bool:
        findings = outcome.findings
        return outcome.passed and findings is not None and (self.brittle or not findings.missing)

    def _leaks_of(self, changes: Changes, findings: Findings) -> tuple[Leak, ...]:
        writes = findings.writes or self._writes_in_one_process(changes)
        leaks = []
        for change in changes:
            only = next(iter(writes.values())) if len(writes) == len(changes) == 1 else None
            write = writes.get("garbage" if change.kind == "garbage" else change.name, only)
            write = write and self._inside_with_block(change, write)
            code = self._source(write.frames[-1]) if write else ""
            library = self._library_at_fault(change, write)
            leaks.append(Leak(change, self.culprit, write, code, library, findings))
        return tuple(leaks)

    def _writes_in_one_process(self, changes: Changes) -> dict[str, Write]:
        """We cannot trace an earlier process, but a first run here writes the same files."""
        if not self.trial.conditions.after_itself:
            return {}
        inspection = Inspection(test=0, watch=changes)
        trial = Trial(self.trial.order * 2, inspection=inspection, patch=self.trial.patch)
        findings = self.case.run("state: only looking", trial).findings
        return findings.writes if findings else {}

    def _inside_with_block(self, change: Change, write: Write) -> Write:
        """A file's last write is the flush as its `with` ends; the telling line is inside."""
        last = write.frames[-1]
        ended = write.line_before > last.line and self._source(last).startswith("with ")
        if change.kind not in ("file", "database") or not ended:
            return write
        return replace(write, frames=(*write.frames[:-1], replace(last, line=write.line_before)))

    def _source(self, frame: Frame) -> str:
        return self.case.source(frame.path, frame.line, dict(self.trial.patch).get(frame.path))

    def _library_at_fault(self, change: Change, write: Write | None) -> str | None:
        """A library's private cache must not change its results, unless a test tampered."""
        is_private = change.origin == "library" and "._" in change.name
        is_cache = change.is_weak or "cache" in change.kind or CACHE_LIKE.search(change.name)
        mentions = self.case.executor.suite.mentions.tests.get(function_of(self.culprit), ())
        by_user = write is not None and write.inside is None
        if is_private and is_cache and not (self.brittle or by_user or PATCHING & {*mentions}):
            return change.root.partition(".")[0]
        return None


def _singles(changes: Changes) -> list[Changes]:
    return [(change,) for change in changes[:FIRST_GUESSES]]


def _leftovers(changes: Changes) -> Iterable[Changes]:
    found = tuple(change for change in changes if change.kind in ("thread", "garbage"))
    return dict.fromkeys([*((change,) for change in found[:MOST_LEAKS]), found] if found else [])


def _own(tier: Changes) -> Iterable[Changes]:
    return dict.fromkeys([*_singles(tier), tier] if tier else [])


def _guesses(
    tiers: list[Changes], in_time: Callable[[Iterable[Changes]], Iterator[Changes]]
) -> Iterator[Changes]:
    """Yield small guesses before large ones, then parts, as undoing all can break the process."""
    for count, tier in enumerate(tiers, 1):
        everything = sum(tiers[:count], ())
        yield from dict.fromkeys([*_singles(tier), tier, everything] if tier else [])
    ranked = sum(tiers, ())
    by_package = sorted(ranked, key=lambda change: change.root.partition(".")[0])
    packages = (
        tuple(group) for _, group in groupby(by_package, lambda c: c.root.partition(".")[0])
    )
    owners = dict.fromkeys(change.owner for change in ranked)
    by_owner = (tuple(c for c in ranked if c.owner == owner) for owner in islice(owners, 300))
    yield from in_time(packages)
    yield from in_time(by_owner)
    yield from in_time((change,) for change in ranked[:300])
