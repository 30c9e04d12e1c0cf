"""The part of whyred that runs inside the user's test process.

It runs on the user's Python (3.10 or later), with only the standard library and pytest, and must
leave no trace: it adds nothing to `sys.modules`, and binds the functions that it needs at load,
before a test can patch them. Nothing imports it; `whyred.trials` starts `__main__.py` by path.
"""

from __future__ import annotations

import sys
from types import ModuleType


def import_hidden(name: str) -> ModuleType:
    """Import a module that pytest would not have, and leave `sys.modules` as it was."""
    known = set(sys.modules)
    try:
        return __import__(name)
    finally:
        for added in set(sys.modules) - known:
            del sys.modules[added]
