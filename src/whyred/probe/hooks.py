"""Mark methods as pytest's hooks, in modules that must also load where there is no pytest."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TypeVar

F = TypeVar("F")


def hookimpl(**options: bool) -> Callable[[F], F]:
    pytest = sys.modules.get("pytest")
    return pytest.hookimpl(**options) if pytest else lambda function: function
