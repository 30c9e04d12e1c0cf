"""Ending real processes."""

import signal
import subprocess

import psutil
import pytest

from whyred.core.processes import end_processes


@pytest.mark.parametrize(("gently", "number"), [(False, signal.SIGKILL), (True, signal.SIGTERM)])
def test_a_process_ends_with_its_descendants_and_keeps_its_exit_code(gently, number):
    command = ["sh", "-c", "sleep 600 & echo $!; exec sleep 600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        end_processes([parent.pid], wait=60, gently=gently)
        assert parent.stdout.read() == b""  # The child held the pipe open too.
    assert parent.returncode == -number
    end_processes([child], wait=60)  # One that has gone is no error.
