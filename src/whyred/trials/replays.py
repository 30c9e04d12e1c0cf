"""Commands that rerun a trial, and the files behind those that plain pytest cannot express."""

import hashlib
import os
import re
import shutil
import sys
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from whyred.core.errors import UsageError
from whyred.core.files import read_document, write_file
from whyred.core.ids import Order
from whyred.core.secrets.masking import masked
from whyred.core.secrets.replays import masked_replay
from whyred.trials.executor import TrialExecutor
from whyred.trials.interpreter import find_python
from whyred.trials.model.conditions import Conditions
from whyred.trials.model.suite import RunnerName
from whyred.trials.model.trial import Trial
from whyred.trials.runners.python import commands


class Replay(msgspec.Struct, frozen=True):
    format: Literal[1]
    order: Order  # The victim is last.
    conditions: Conditions = Conditions()
    runner: RunnerName = "pytest"
    pytest_args: tuple[str, ...] = ()  # Or the other runner's
    randomly_seed: int | None = None
    places: dict[str, tuple[int, int]] = {}  # Of a case among its function's, should its id change
    memory_limit: int | None = None
    seconds: Annotated[float, msgspec.Meta(ge=0, le=1e9)] | None = (
        None  # The victim's time, from which the limit for a hang follows
    )


def replay_command(executor: TrialExecutor, trial: Trial) -> str:
    """Return the command. Its file is always saved, as the quarantine finds it by the command."""
    setup, addresses = executor.setup, executor.runner.addresses
    if setup.command:  # It gets no file, since a replay file must never run a command.
        return executor.runner.shell_command(trial) or setup.command
    replay = Replay(
        format=1,
        order=trial.order,
        conditions=trial.conditions,
        runner=setup.runner,
        pytest_args=setup.arguments,
        randomly_seed=setup.shuffle.randomly_seed,
        places={test: addresses[test][1:] for test in trial.order if test in addresses},
        memory_limit=setup.memory_limit,
        seconds=executor.runner.limits.longest.get(trial.order[-1]),
    )
    command = executor.runner.shell_command(trial)
    document = masked_replay(msgspec.to_builtins(replay))
    path = _path(executor.workspace.folder, command or ascii(masked((trial, setup.arguments))))
    write_file(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    words = [*_our_command(), "replay", commands.short_path(path)]
    words += _python_flag(setup.python, setup.project)
    if trial.alteration and setup.reset and masked(setup.reset) == setup.reset:
        words += ["--reset", setup.reset]  # It is not in the file, which must never run a command.
    words += [word for host in setup.copy_servers for word in ("--copy-server", host)]
    return command or commands.quoted(words)


def saved_replay(folder: Path, command: str) -> Replay | None:
    """Return the replay behind a command that `replay_command` gave."""
    named = re.search(r" replay .*?replays[/\\](\w+\.json)", command)
    path = folder / "replays" / named[1] if named else _path(folder, command)
    return read_replay(path) if path.exists() else None


def _path(folder: Path, key: str) -> Path:
    return folder / "replays" / f"{hashlib.sha256(os.fsencode(key)).hexdigest()[:10]}.json"


def read_replay(path: Path) -> Replay:
    hint = "pass a file that `whyred diagnose` wrote under .whyred/replays"
    replay = read_document(path, Replay, "a replay file", hint)
    if not replay.order:
        raise UsageError(f"{path} names no test", hint)
    return replay


def _our_command() -> list[str]:
    if shutil.which("whyred"):
        return ["whyred"]
    script = shutil.which("whyred", path=os.path.dirname(sys.executable))
    if script:
        return [commands.short_path(Path(script))]
    return [commands.short_path(Path(sys.executable)), "-m", "whyred"]


def _python_flag(python: Path, project: Path) -> list[str]:
    try:
        if find_python(None, project) == python:
            return []
    except UsageError:
        pass
    return ["--python", commands.short_path(python)]
