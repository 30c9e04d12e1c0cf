"""Commands that rerun a trial, and the files behind those that plain pytest cannot express."""

import hashlib
import json
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import msgspec
from msgspec.structs import replace

from whyred.core.errors import UsageError
from whyred.core.files import UNREADABLE, check_format, read_document, write_file
from whyred.core.projects import cd_to
from whyred.core.secrets.masking import masked
from whyred.core.secrets.replays import masked_replay
from whyred.core.settings import repository_of
from whyred.trials.executor import TrialExecutor
from whyred.trials.interpreter import find_python
from whyred.trials.model.replay import PortableReplay, Replay
from whyred.trials.model.suite import Setup
from whyred.trials.model.trial import Trial
from whyred.trials.runners.python import commands

_LOCAL_PATH = re.compile(r"""(?:^|[\s='":])(?:/|[A-Za-z]:\\|\.whyred\b)""")


def replay_command(executor: TrialExecutor, trial: Trial) -> str:
    """Return the command for this checkout. It may name a file, which this saves."""
    setup = executor.setup
    if command := executor.runner.shell_command(trial) or setup.command:
        return command
    name = hashlib.sha256(ascii(masked((trial, setup.arguments))).encode()).hexdigest()[:10]
    path = executor.workspace.folder / "replays" / f"{name}.json"
    document = masked_replay(msgspec.to_builtins(_replay_of(executor, trial)))
    write_file(path, msgspec.json.format(msgspec.json.encode(document)) + b"\n")
    words = [*_our_command(), "replay", commands.short_path(path)]
    words += _python_flag(setup.python, setup.project) + _reset_flag(setup, trial)
    words += [word for host in setup.copy_servers for word in ("--copy-server", host)]
    return commands.quoted(words)


def portable_replay(executor: TrialExecutor, trial: Trial) -> PortableReplay | None:
    setup, here = executor.setup, Path.cwd()
    if setup.command:  # A replay must never run a command.
        return None
    top = repository_of(setup.project)
    inside = re.compile(rf"(?:^|(?<==)){re.escape(str(top))}(?=[/\\]|$)")
    arguments = (inside.sub(lambda _: os.path.relpath(top), each) for each in setup.arguments)
    replay = replace(_replay_of(executor, trial), pytest_args=tuple(arguments))
    document = masked_replay(msgspec.to_builtins(replay))
    python = commands.quoted([commands.short_path(setup.python)])
    command = (executor.runner.shell_command(trial) or "").replace(f"{python} ", "python ")
    if not command or _LOCAL_PATH.search(command):
        given = {key: value for key, value in document.items() if value not in (None, (), [], {})}
        text = json.dumps(given, separators=(",", ":"))
        command = shlex.join(["whyred", "replay", text, *_reset_flag(setup, trial)])
    folder = Path(os.path.relpath(here, top)).as_posix()
    return PortableReplay(cd_to(folder) + command, folder, document)


def _replay_of(executor: TrialExecutor, trial: Trial) -> Replay:
    setup, addresses = executor.setup, executor.runner.addresses
    seconds = executor.runner.limits.longest.get(trial.order[-1])
    cases = (test for test in trial.order if test in addresses and "[" in test)
    return Replay(
        format=1,
        order=trial.order,
        conditions=trial.conditions,
        runner=setup.runner,
        pytest_args=setup.arguments,
        randomly_seed=setup.shuffle.randomly_seed,
        places={test: addresses[test][1:] for test in cases},
        memory_limit=setup.memory_limit,
        seconds=seconds and round(seconds, 3),
    )


def _reset_flag(setup: Setup, trial: Trial) -> list[str]:
    """The command is not in the replay itself, which must never run one."""
    reset = setup.reset
    return ["--reset", reset] if trial.alteration and reset and masked(reset) == reset else []


def read_replay(path: Path) -> Replay:
    hint = "pass a file that `whyred diagnose` wrote under .whyred/replays"
    return _with_a_test(read_document(path, Replay, "a replay file", hint), str(path), hint)


def parse_replay(text: str) -> Replay:
    name, hint = "that replay", "copy the whole command, with its quotes"
    try:
        check_format(document := json.loads(text), name)
        return _with_a_test(msgspec.convert(document, Replay), name, hint)
    except UNREADABLE as error:
        raise UsageError(f"cannot read {name}: {error}", hint) from None


def _with_a_test(replay: Replay, name: str, hint: str) -> Replay:
    if not replay.order:
        raise UsageError(f"{name} names no test", hint)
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
