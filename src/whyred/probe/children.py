"""Have Python programs that the tests start run a piece of the probe first."""

from __future__ import annotations

import os
from ast import literal_eval
from typing import Any

FOLDER = os.path.join(os.path.dirname(__file__), "child")
VARIABLE = "WHYRED_CHILD"  # Read by child/sitecustomize.py


def inject(module: str, spec: Any) -> None:
    """Each new interpreter will call that probe module's `in_child(spec)`. Forks do not."""
    wanted = literal_eval(os.environ.get(VARIABLE, "{}"))
    if not wanted:
        paths = filter(None, (FOLDER, os.environ.get("PYTHONPATH")))
        os.environ["PYTHONPATH"] = os.pathsep.join(paths)
    os.environ[VARIABLE] = ascii(wanted | {module.removeprefix(f"{__package__}."): spec})
