"""Describe one start of pytest, and build its command."""

import json
import os
import random
import subprocess
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from whyred.core.processes import ProcessGroup
from whyred.trials.processes.probe import PROBE

PLUGINS = PROBE.with_name("plugins")
Reports = dict[int, list[dict[str, Any]]]  # By slot, as pytest serialises them


@dataclass(frozen=True)
class LaunchSpec:
    python: Path
    arguments: Sequence[str]
    hash_seed: str
    timeout: float | None
    memory_limit: int | None
    output: Any  # As for `subprocess`
    slots: Sequence[int] | None = None  # None means all.
    failed: int = 0  # Failures so far, for --maxfail
    only_file: str | None = None  # The file to collect, when a test is retried alone
    orders: Mapping[str, Sequence[int]] | None = None  # For a repeat: each process's own slots
    retried: Collection[int] = ()  # The slots whose results count, in a retry or a repeat

    @property
    def is_retry(self) -> bool:
        return bool(self.only_file or self.orders)

    def start(
        self, group: ProcessGroup, folder: Path, reports: Reports
    ) -> "subprocess.Popen[bytes]":
        """Start pytest. The plugin writes to `folder`, and reports the earlier `reports` too."""
        again = set(self.slots or ())
        told = {
            "earlier": [r for slot, some in reports.items() if slot not in again for r in some],
            "failed": self.failed,
            "only_file": self.only_file,
            "memory_limit": self.memory_limit,
            "hides_hash_seed": "PYTHONHASHSEED" not in os.environ,
        }
        (folder / "instructions.json").write_text(json.dumps(told))
        path = os.pathsep.join(filter(None, [str(PLUGINS), os.environ.get("PYTHONPATH")]))
        variables = os.environ | {"PYTHONPATH": path, "PYTHONHASHSEED": self.hash_seed}
        ours = "-p", "_whyred_run", f"--whyred-launch={folder}"
        command = [str(self.python), "-m", "pytest", *ours, *self.arguments]
        errors = self.output if self.output == subprocess.DEVNULL else None
        sys.stdout.flush()
        return group.start(command, variables, stdout=self.output, stderr=errors)


def hash_seed() -> str:
    """Return the user's hash seed, or draw one here so that it can be recorded."""
    given = os.environ.get("PYTHONHASHSEED", "")
    return given if given.isdigit() else str(random.randrange(1, 2**32))
