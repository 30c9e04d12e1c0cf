"""Replace functions that modules may have imported by name already."""

from __future__ import annotations

import gc
import sys
from types import ModuleType
from typing import Any

from .. import libc

UNTOUCHED = ("_pytest", "posix", "nt", "_whyred_probe")  # These need the real ones.


def rebind(replacements: dict[Any, Any]) -> None:
    by_identity = {object.__hash__(old): new for old, new in replacements.items()}
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and name.partition(".")[0] not in UNTOUCHED:
            members = vars(module)
            for key, value in list(members.items()):
                if new := by_identity.get(object.__hash__(value)):
                    members[key] = new


def set_native_attribute(kind: type, name: str, value: Any) -> None:
    """Patch a built-in class, since a stand-in would break `isinstance`, pickles and C code."""
    gc.get_referents(vars(kind))[0][name] = value
    ctypes = libc.ctypes()
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(kind))
