"""Act on a module as soon as it has been imported, before anything else can use it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

Actions = dict[str, Callable[[Any], None]]  # By the module's name
Around = Callable[[], AbstractContextManager[None]]


def after_import(actions: Actions, around: Around = nullcontext) -> None:
    """`around` is entered while one of those modules runs its own code."""
    for name in actions.keys() & sys.modules.keys():
        actions[name](sys.modules[name])
    sys.meta_path.insert(0, _Finder(actions, around))


class _Finder:
    def __init__(self, actions: Actions, around: Around) -> None:
        self.actions, self.around = actions, around

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name not in self.actions:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in others)
        spec: Any = next(filter(None, specs), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self.actions[name], self.around)
        return spec


class _Loader:
    def __init__(self, loader: Any, action: Callable[[Any], None], around: Around) -> None:
        self.loader, self.action, self.around = loader, action, around

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        with self.around():
            self.loader.exec_module(module)
        self.action(module)
