"""Make every source of random numbers follow from one seed."""

from __future__ import annotations

import importlib._bootstrap as bootstrap
import random
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from os import getpid, urandom
from typing import Any

from .. import children
from ..instrument import Instrument
from ..lineage import lineage
from ..own_code import OwnCode, caller
from . import switching
from .rebinding import rebind

SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}  # What seeds each one's global generator
SETTERS = {
    "random": ("seed", "setstate"),
    "numpy.random": ("seed", "set_state"),
    "torch": ("manual_seed", "set_rng_state"),
}
NOT_USERS = ("set", "_on_import", "setUp", "setUpClass")  # The first two are ours.


class Seeds(Instrument):
    """Seeds all generators. A seed that the user's code sets later still wins."""

    def __init__(self, seed: int) -> None:
        self.owner, self.is_seeded_by_user = getpid(), False
        self.entropy = random.Random()
        self.reseed = reseed = random.Random.seed
        self.set(seed)

        def seed_from_entropy(generator: Any, a: Any = None, *rest: Any, **named: Any) -> None:
            if generator is random._inst:
                self.is_seeded_by_user = a is not None
            reseed(generator, self._urandom(16) if a is None else a, *rest, **named)

        random.Random.seed = seed_from_entropy  # type: ignore[assignment]
        rebind({urandom: self._urandom, random.seed: random._inst.seed})
        self.find_and_load = bootstrap._find_and_load  # type: ignore[attr-defined]
        bootstrap._find_and_load = self._on_import  # type: ignore[attr-defined]

    def set(self, seed: int, but: Collection[str] = ()) -> None:
        self.seed = seed
        self.reseed(self.entropy, f"start {seed}")
        if "random" not in but:
            random.seed(seed)
            self.is_seeded_by_user = False
        for module in SEEDERS:
            if module not in but:
                self._seed_library(module)

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        # Imports draw random bytes too, and a fork has done more imports than a fresh process.
        self.reseed(self.entropy, f"victim {self.seed}")
        yield

    def _urandom(self, size: int, /) -> bytes:
        """Return seeded bytes, but real ones in a fork, which would repeat its parent's."""
        real = urandom(size)
        return self.entropy.randbytes(size) if getpid() == self.owner else real

    def _on_import(self, name: str, importer: Any) -> Any:
        is_new = name not in sys.modules
        module = self.find_and_load(name, importer)
        if is_new and name in SEEDERS:
            self._seed_library(name)
        return module

    def _seed_library(self, name: str) -> None:
        with suppress(KeyError, AttributeError):
            getattr(sys.modules[name], SEEDERS[name])(self.seed)


class FamilySeeds(Seeds):
    """Also seeds each Python child and each task of a pool, all differently. See `lineage.py`."""

    def __init__(self, seed: int) -> None:
        self.family = self.inherited = seed
        super().__init__(self._own_seed())
        children.inject_hidden(__name__, seed)
        lineage.on_fork.append(self._in_fork)
        lineage.on_task.append(self._in_task)
        switching.SETTERS["random_seed"] = self._switch

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        lineage.restart("")  # Imports may start programs too.
        with super().around_victim(test):
            yield

    def _own_seed(self) -> int:
        if not lineage.name:
            return self.family
        generator = random.Random(0)
        generator.seed(f"{self.family} {lineage.name}")
        return generator.getrandbits(32)

    def _switch(self, seed: int, but: Collection[str] = ()) -> None:
        self.family = seed
        self.set(self._own_seed(), but)
        children.inject_hidden(__name__, seed)

    def _in_fork(self) -> None:
        """Python seeds `random` anew in a fork, but libraries go on from their parent's state."""
        self.owner, self.inherited = getpid(), self.family
        self.set(self._own_seed(), but=SEEDERS)

    def _in_task(self) -> None:
        self._switch(self.inherited, [*SEEDERS, *["random"] * self.is_seeded_by_user])


def in_child(seed: int) -> None:
    FamilySeeds(seed)


class UserSeeds(Seeds):
    """Notes the global generators that the user's code seeds, and makes the others repeatable."""

    def __init__(self, own: OwnCode) -> None:
        self.own = own
        self.seeded: set[str] = set()  # By module, in this test
        self.reseeded: set[str] = set()  # The same, for the caller to clear
        self.wrapped: set[str] = set()
        super().__init__(0)
        self._wrap("random")

    def begin_test(self) -> None:
        self.seeded.clear()
        self.set_for("set-up")

    def set_for(self, occasion: str) -> None:
        """Seed the generators that the user has not, with a different seed for each occasion."""
        self.set(sum(occasion.encode()), but=self.seeded)

    def _seed_library(self, name: str) -> None:
        self._wrap(name)  # NumPy imports its `random` only at the first use.
        super()._seed_library(name)

    def _wrap(self, module: str) -> None:
        if module in sys.modules and module not in self.wrapped:
            self.wrapped.add(module)
            seeders = (getattr(sys.modules[module], name, None) for name in SETTERS[module])
            rebind({seeder: self._noting(module, seeder) for seeder in filter(None, seeders)})

    def _noting(self, module: str, seeder: Any) -> Any:
        @wraps(seeder)
        def seed(*arguments: Any, **named: Any) -> Any:
            frame: Any = sys._getframe(1)
            # A library's base class or plugin seeds every test, whatever that test does.
            while frame and not self.own.path(frame) and frame.f_code.co_name not in NOT_USERS:
                frame = caller(frame)
            if frame and self.own.path(frame):
                self.seeded.add(module)
                self.reseeded.add(module)
            return seeder(*arguments, **named)

        return seed
