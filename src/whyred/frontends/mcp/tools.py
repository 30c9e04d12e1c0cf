"""The tools. None has an argument that writes a file of the user's or runs a shell command."""

import json
from collections import Counter
from itertools import count
from pathlib import Path
from typing import Annotated, Any

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

from whyred import __version__
from whyred.core.ids import identity
from whyred.frontends.mcp.calls import Document, call
from whyred.frontends.mcp.results import shortened

INSTRUCTIONS = """\
whyred finds why a test fails, by experiment, without changing the user's files. After a red run,
call diagnose. The cause "change" without a commit means that the uncommitted edits broke the test.
For any other answer, compare its commit, lines and culprits with your own work. Trust an answer
only if it is confirmed. After you have made a fix, call replay: a flaky test can pass by luck, but
its replay repeats what failed."""

Test = Annotated[str | None, Field(description="A pytest id, or a dotted name.")]
Folder = Annotated[str | None, Field(description="Where the tests are run. Default: the server's.")]
Python = Annotated[str | None, Field(description="The tests' interpreter, if it is not found.")]
Budget = Annotated[str | None, Field(description="The longest search, such as 90s. Default: 10m.")]
Log = Annotated[str | None, Field(description="A log, JUnit XML, or the address of a GitHub run.")]

server: MCPServer[Any] = MCPServer(
    "whyred", instructions=INSTRUCTIONS, version=__version__, log_level="WARNING"
)


@server.tool()
async def diagnose(
    context: Context[Any, Any],
    test: Test = None,
    log: Log = None,
    fix: Annotated[bool, Field(description="Also return a verified patch, unapplied.")] = False,
    quick: Annotated[bool, Field(description="Stop at the first confirmed cause.")] = False,
    budget: Budget = None,
    pytest_args: Annotated[list[str] | None, Field(description="pytest's own arguments.")] = None,
    python: Python = None,
    folder: Folder = None,
) -> Document:
    """Find why a test fails: a change, a package, an earlier test, a seed, a race or another cause.

    Without `test`, it diagnoses all the failures in `log`, or else those of the last pytest run.
    """
    flags = _flags(**{"from": log}, fix=fix, quick=quick, budget=budget, python=python)
    words = ["diagnose", *_named(test), *flags, *(["--", *pytest_args] if pytest_args else [])]
    return _short(await _run(context, words, folder))


@server.tool()
async def replay(
    context: Context[Any, Any],
    test: Test = None,
    file: Annotated[str | None, Field(description="A replay file, in place of a test.")] = None,
    python: Python = None,
    folder: Folder = None,
) -> Document:
    """Repeat what made a diagnosed test fail, on the code as it is now. Use it to check a fix."""
    if test and not file:
        stored = (await _run(context, ["history", *_named(test)], folder))["diagnoses"]
        # The history may give the diagnosis of another test, whose replay says nothing of this.
        own = (each for each in stored if _is_about(each, test))
        saved = next(filter(None, (each.get("portable_replay") for each in own)), None)
        file = saved and json.dumps(saved["document"])
    if not file:
        raise ToolError(
            "There is no replay for that. Call diagnose on that very test, by its whole id."
        )
    return _short(await _run(context, ["replay", *_named(file), *_flags(python=python)], folder))


@server.tool()
async def triage(
    context: Context[Any, Any],
    commit: Annotated[str | None, Field(description="Default: the checkout.")] = None,
    base: Annotated[str | None, Field(description="Default: where it left trunk.")] = None,
    rerun: Annotated[bool, Field(description="Decide unknown failures by rerunning.")] = False,
    folder: Folder = None,
) -> Document:
    """Say which stored failures of a commit are new, and which are flaky or broken on trunk."""
    words = ["triage", *_flags(commit=commit, base=base, rerun=rerun)]
    return _short(await _run(context, words, folder))


@server.tool()
async def history(
    context: Context[Any, Any],
    test: Test = None,
    error: Annotated[str | None, Field(description="Find the tests that failed with this.")] = None,
    folder: Folder = None,
) -> Document:
    """Give a test's stored results and last diagnosis, or else rank the flaky tests."""
    found = await _run(context, ["history", *_named(test), *_flags(error=error)], folder)
    if test:
        statuses = Counter(run["status"] for run in found["runs"])
        found |= {"runs": dict(statuses), "diagnoses": found["diagnoses"][:1]}
    for each in found.get("tests", ()):
        each["diagnosis"] = each["diagnosis"] and each["diagnosis"]["cause"]
    return _short(found)


def _is_about(diagnosis: Document, test: str) -> bool:
    """From the top of a monorepo, the id also has the folder that the replay collects."""
    folder = test.removesuffix(diagnosis["test"])
    replay = (diagnosis.get("portable_replay") or {}).get("document", {})
    is_collected = any(Path(word).is_relative_to(folder) for word in replay.get("pytest_args", ()))
    return identity(diagnosis["test"]) == identity(test) or (folder.endswith("/") and is_collected)


async def _run(context: Context[Any, Any], words: list[str], folder: str | None) -> Document:
    steps = count(1)
    return await call(words, folder, lambda text: context.report_progress(next(steps), None, text))


def _short(document: Document) -> Document:
    return dict(shortened(document))


def _named(argument: str | None) -> list[str]:
    if argument and argument.startswith("-"):  # It would be taken for a flag, such as --apply.
        raise ToolError(f"{argument} is not a test or a file.")
    return [argument] if argument else []


def _flags(**values: str | bool | None) -> list[str]:
    return [f"--{k}" if v is True else f"--{k}={v}" for k, v in values.items() if v]
