"""Make every source of random numbers follow from one seed."""

from __future__ import annotations

import importlib._bootstrap as bootstrap
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import getpid, urandom
from typing import Any

from ..instrument import Instrument
from .rebinding import rebind

SEEDERS = {"numpy.random": "seed", "torch": "manual_seed"}  # Of their global generators


class Seeds(Instrument):
    """A seed that the user's code sets later still wins."""

    def __init__(self, seed: int) -> None:
        self.owner = getpid()
        self.entropy = random.Random()
        self.reseed = reseed = random.Random.seed
        self.set(seed)

        def seed_from_entropy(generator: Any, a: Any = None, *rest: Any, **named: Any) -> None:
            reseed(generator, self._urandom(16) if a is None else a, *rest, **named)

        random.Random.seed = seed_from_entropy  # type: ignore[assignment]
        rebind({urandom: self._urandom, random.seed: random._inst.seed})
        self.find_and_load = bootstrap._find_and_load  # type: ignore[attr-defined]
        bootstrap._find_and_load = self._on_import  # type: ignore[attr-defined]

    def set(self, seed: int) -> None:
        self.seed = seed
        self.reseed(self.entropy, f"start {seed}")
        random.seed(seed)
        for module in SEEDERS:
            self._seed_library(module)

    @contextmanager
    def around_victim(self, test: str) -> Iterator[None]:
        # Imports draw on it, and a fork has done more of them beforehand than a fresh process.
        self.reseed(self.entropy, f"victim {self.seed}")
        yield

    def _urandom(self, size: int, /) -> bytes:
        """A fork would repeat its parent's bytes, so it gets real ones."""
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
