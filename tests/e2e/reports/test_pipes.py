"""A report that is read from a pipe, in a fresh interpreter."""

import subprocess
import sys

A = "tests/test_x.py::test_a"


def test_a_pipe_is_read_without_importing_xml():
    script = (
        "import sys, pathlib, whyred.reports as r\n"
        "print(r.guess_victim(r.read_report(pathlib.Path('/dev/fd/0'))), 'xml' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=A, text=True) == (
        f"{A} False\n"
    )
