"""Run one of our commands for a tool call. A process of its own gives it a folder and Ctrl-C."""

import json
import os
import re
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp.server.mcpserver.exceptions import ToolError

Document = dict[str, Any]
Progress = Callable[[str], Awaitable[None]]
TIME_TO_END, LONGEST_LINE = 60, 2**24
_PROGRESS = re.compile(r"whyred: \[ *[\d.]+ s\] ")


async def call(words: Sequence[str], folder: str | None, progress: Progress) -> Document:
    """Return the command's JSON. If the call is cancelled, the command first cleans up."""
    if folder and not os.path.isdir(folder):
        raise ToolError(f"{folder} is not a folder.")
    command = [sys.executable, "-P", "-m", "whyred", words[0], "--json", *words[1:]]
    group = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
    process = await anyio.open_process(
        command, stdin=subprocess.DEVNULL, cwd=folder, creationflags=group
    )
    assert process.stdout and process.stderr
    remarks = deque[str](maxlen=10)
    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(_follow, process.stderr, progress, remarks)
            output = b"".join([chunk async for chunk in process.stdout])
            await process.wait()
    finally:
        with anyio.CancelScope(shield=True):
            await _end(process)
    try:
        document: Document = json.loads(output)
    except ValueError:
        raise ToolError("\n".join(remarks) or "whyred ended without an answer.") from None
    if "hint" in document:
        raise ToolError("\nNext: ".join(filter(None, (document["error"], document["hint"]))))
    return document


async def _follow(stream: ByteReceiveStream, progress: Progress, remarks: deque[str]) -> None:
    lines = BufferedByteReceiveStream(stream)
    with suppress(anyio.IncompleteRead):
        while True:
            line = (await lines.receive_until(b"\n", LONGEST_LINE)).decode(errors="replace").strip()
            if line:
                remarks.append(line)
                await progress(_PROGRESS.sub("", line))


async def _end(process: Process) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError):
            process.send_signal(getattr(signal, "CTRL_BREAK_EVENT", signal.SIGINT))
        with anyio.move_on_after(TIME_TO_END):
            async with anyio.create_task_group() as tasks:  # A full pipe would hold it up.
                for stream in filter(None, (process.stdout, process.stderr)):
                    tasks.start_soon(_discard, stream)
            await process.wait()
    if process.returncode is None:
        process.kill()
    await process.aclose()


async def _discard(stream: ByteReceiveStream) -> None:
    async for _ in stream:
        pass
