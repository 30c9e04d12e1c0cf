"""What `expect_exit` imports, and the arguments that it refuses."""

import asyncio
import os
import signal
import subprocess
import sys

import pytest

from whyred.exits import expect_exit


def test_exits_brings_no_third_party_module():
    code = "import sys; old = {*sys.modules}; import whyred.exits; print(*{*sys.modules} - old)"
    added = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {name.partition(".")[0] for name in added} - sys.stdlib_module_names == {"whyred"}
    assert all(n.startswith("whyred.exits") for n in added if n.startswith("whyred."))


@pytest.mark.parametrize(
    ("function", "ending", "keywords"),
    [
        (os.abort, {signal.SIGABRT, 6}, {}),
        (os.abort, [-6, 1], {"ranks": 2}),
        (os.abort, (), {}),
        (os.abort, True, {}),
        (os.abort, 256, {}),
        (os.abort, {0: 0}, {}),
        (sys.exit, {0: 0}, {"ranks": 2}),
        (sys.exit, 0, {"ranks": 0}),
        (sys.exit, 0, {"timeout": 0}),
        (sys.exit, 1, {"args": "a"}),
        (os.abort, 1, {"ranks": 2}),
        (asyncio.sleep, 0, {"args": [0]}),
        (lambda: None, 0, {}),
    ],
)
def test_misuse_is_refused(function, ending, keywords):
    with pytest.raises((TypeError, ValueError)):
        expect_exit(function, ending, **keywords)
