"""The stacks that faulthandler and py-spy print."""

import json
import subprocess
import sys

from whyred.exits import stacks, waits


def test_a_crash_dump_starts_with_the_thread_that_crashed(tmp_path):
    script = tmp_path / "café 中.py"
    script.write_text(
        "import os, threading\n"
        "def crash(): os.abort()\n"
        "thread = threading.Thread(target=crash)\n"
        "thread.start(); thread.join()\n"
    )
    command = [sys.executable, "-X", "faulthandler", script]
    printed = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path).stderr
    crashed, main = stacks.parse_crash(f"noise\n{printed}")
    assert crashed.frames[0] == stacks.StackFrame("crash", str(script), 2)
    assert crashed.frames[0].code == "def crash(): os.abort()"
    assert main.frames[-1].function == "<module>"


def test_py_spys_names_match_faulthandlers():
    def thread(task, *frames):
        keys = ("name", "filename", "line", "module")
        frames = [dict(zip(keys, frame, strict=True)) for frame in frames]
        return {"pid": 7, "os_thread_id": task, "thread_id": 9, "thread_name": "", "frames": frames}

    native = ("ring::wait<int, std::ratio<1> >", "ring.so", 0, "ring.so")
    main = thread(7, native, ("Queue.get", "/usr/lib/python3.12/queue.py", 171, None))
    first, _ = stacks.parse_py_spy(json.dumps([thread(8), main]))
    assert [frame.function for frame in first.frames] == ["ring::wait<...>", "get"]
    assert waits.waits_for(first.frames) == waits.QUEUE
    assert stacks.parse_py_spy("Error: Permission denied") == []
