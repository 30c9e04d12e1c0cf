"""Keep our clocks out of the way of time-machine.

It rewrites the C functions behind Python's clocks, and crashes if it finds our stand-ins in their
place. So the real clocks are back for as long as it has them patched.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..imports import after_import
from .rebinding import rebind, set_native_attribute

_SWITCHES: list[tuple[Callable[[], None], Callable[[], None]]] = []  # Each on, and off


def replace_functions(stand_ins: dict[Any, Any]) -> None:
    originals = {ours: real for real, ours in stand_ins.items()}
    _add(partial(rebind, stand_ins), partial(rebind, originals))


def replace_class_method(kind: type, name: str, stand_in: Callable[..., Any]) -> None:
    put = partial(set_native_attribute, kind, name)
    _add(partial(put, classmethod(stand_in)), partial(put, vars(kind)[name]))


def _add(on: Callable[[], None], off: Callable[[], None]) -> None:
    if not _SWITCHES:
        after_import({"_time_machine": _make_way}, around=_switched_off)
    _SWITCHES.append((on, off))
    on()


def _switch_on() -> None:
    for on, _ in _SWITCHES:
        on()


def _switch_off() -> None:
    for _, off in reversed(_SWITCHES):
        off()


@contextmanager
def _switched_off() -> Iterator[None]:
    """It notes the functions that it finds as it is imported."""
    _switch_off()
    try:
        yield
    finally:
        _switch_on()


def _make_way(module: Any) -> None:
    is_off = False

    def patch() -> None:
        nonlocal is_off
        if not is_off:
            _switch_off()
        is_off = True
        real_patch()

    def unpatch() -> None:
        nonlocal is_off
        real_unpatch()
        is_off = False
        _switch_on()

    if hasattr(module, "unpatch"):
        real_patch, real_unpatch = module.patch, module.unpatch
        module.patch, module.unpatch = patch, unpatch
    else:  # Its older versions never undo their patch.
        real_patch, module.patch_if_needed = module.patch_if_needed, patch
