"""What a patch has to cure, the files that it may edit, and the proposals that come of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import libcst as cst

from whyred.core.code.edits import Edit
from whyred.core.code.source import Source, is_file_of
from whyred.core.ids import Order, file_of, function_of
from whyred.diagnosis.fixes.target import PatchTarget, module_of_file, site_of_test
from whyred.trials.model.state import Definition, Frame, Leak
from whyred.trials.model.trial import Failure

MANY_FILES = 3  # With culprits in so many, the fixture goes into conftest.py.
CHANGES_THE_PRODUCT = "The patch changes code outside the tests; check that you want that there."
SHIELDS = "The patch shields the victim; the culprit still leaves its state."


class Proposal(NamedTuple):
    source: Source
    function: cst.FunctionDef | None
    edit: Edit
    note: str = ""  # For the user, if it is taken
    resets: bool = False  # It may remove more than the culprit added.
    variants: tuple[Edit, ...] = ()  # In case it cures the victim, but only in some orders
    is_borrowed: bool = False  # It has statements of the culprits, or calls what they called.


@dataclass
class Problem:
    root: str
    read: Callable[[str], Source]  # By path from the rootdir, as patched so far
    victim: str
    failure: Failure
    culprits: Order
    leaks: tuple[Leak, ...] = ()  # None, if the state has no name
    others: Order = ()  # Further culprits, which one patch had better cover too
    conftests: Order = ()
    modules: frozenset[str] = field(default_factory=frozenset)  # The project's imported files
    victims_files: frozenset[str] = field(default_factory=frozenset)  # Whose functions it runs
    requested_fixtures: frozenset[str] = field(default_factory=frozenset)  # Among other names
    has_pytest: bool = True

    @property
    def reach(self) -> Literal["test", "file", "suite"]:
        """How far the known culprits are spread."""
        own = set(map(function_of, self.culprits))
        files = {file_of(test) for test in self.others if function_of(test) not in own}
        if len(files | {file_of(self.culprits[-1])}) >= MANY_FILES and self.common_conftest:
            return "suite"
        return "file" if files.intersection(map(file_of, own)) else "test"

    @property
    def common_conftest(self) -> str | None:
        return next(iter(self.conftests_of(*self.culprits, *self.others)), None)

    def conftests_of(self, *tests: str) -> list[str]:
        return conftests_of(self.conftests, *tests)

    def site(self, test: str) -> PatchTarget | None:
        """Find the function of the victim or of a culprit."""
        if is_doctest(test):  # Its function is the product's.
            return None
        known = [(leak.culprit, leak.findings.culprit) for leak in self.leaks if leak.findings]
        known += [(self.victim, leak.findings.victim) for leak in self.leaks if leak.findings]
        definition = next((where for name, where in known if name == test and where), None)
        if definition:
            return self._site(definition)
        return site_of_test(self.read(file_of(test)), test, self.root)

    def site_at(self, frame: Frame) -> PatchTarget | None:
        """Find the test, fixture or set-up function around a line."""
        if site := self._site(Definition(frame.path, frame.line)):
            site.is_unittest = site.name.startswith(("setUp", "tearDown")) and bool(site.owner)
        return site

    def file_of_module(self, module: str) -> str | None:
        paths = {*self.modules, *(frame.path for frame in frames_of(self.leaks))}
        return min((path for path in paths if is_file_of(path, module)), key=len, default=None)

    def mentioning(self, text: str, paths: Iterable[str]) -> Iterator[str]:
        """Yield the files that hold the text, without the cost of parsing the others."""
        for path in dict.fromkeys(paths):
            if path.endswith(".py") and text.encode() in Path(self.root, path).read_bytes():
                yield path

    def module_of_file(self, path: str) -> str:
        tests = (file_of(test) for test in (self.victim, *self.culprits))
        return module_of_file(self.root, path, *map(self.read, tests))

    def _site(self, definition: Definition) -> PatchTarget | None:
        source = self.read(definition.path)
        function = source.function_at(definition.line)
        if not function:
            return None
        return PatchTarget(source, function, definition.is_unittest, self.root)


def conftests_of(conftests: Order, *tests: str) -> list[str]:
    """List those that apply to all the tests, the nearest first."""
    folders = [PurePosixPath(file_of(test)).parents for test in tests]
    above = (c for c in conftests if all(PurePosixPath(c).parent in f for f in folders))
    return sorted(above, key=len, reverse=True)


def is_doctest(test: str) -> bool:
    """A doctest is named after its module, and a function or a class in that."""
    name = function_of(test).partition("::")[2]
    return "." in name or (bool(name) and is_file_of(file_of(test), name) and name[:4] != "test")


def frames_of(leaks: tuple[Leak, ...]) -> Iterator[Frame]:
    """Yield the lines on the way to each write, once each and the outermost first."""
    yield from dict.fromkeys(f for leak in leaks if leak.write for f in leak.write.frames)


def is_direct(leaks: tuple[Leak, ...]) -> bool:
    """Check if the test or its fixture makes the changes without the project's code."""
    return all(leak.write and len(leak.write.frames) == 1 for leak in leaks)


def at(site: PatchTarget, edit: Edit, note: str = "") -> Proposal:
    return Proposal(site.source, site.function, edit, note)
