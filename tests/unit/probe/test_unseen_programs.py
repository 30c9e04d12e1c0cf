"""Programs whose connections the probe cannot see."""

import pytest

from whyred.probe.children import split_windows_line
from whyred.probe.connections import unseen_programs


@pytest.mark.parametrize(
    ("command", "unseen"),
    [
        (["git", "describe", "--dirty"], []),
        (["git", "push"], ["git"]),
        (["/usr/bin/psql", "-c", "select 1"], ["psql"]),
        (["sh", "-c", "echo 'a; b' >> notes 2>&1 && mv a b"], []),
        (["sh", "-c", "true; echo $(redis-cli flushall) | cat"], ["redis-cli"]),
        (["sh", "-c", '"/opt/my tools/psql" "drop table orders"'], ["psql"]),
        (["python3.12", "-m", "shop"], []),
        (["python", "-I", "-m", "shop"], ["python"]),
    ],
)
def test_programs_that_could_connect_unseen(command, unseen):
    assert list(unseen_programs(command, is_injected=True)) == unseen


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (r'C:\Windows\system32\cmd.exe /c "ver"', ["sh", "-c", "ver"]),
        (r'"C:\My Python\Python.EXE" -m "a b"', [r"c:\my python\python", "-m", "a b"]),
        (r"psql -f C:\cmd /c x", ["psql", "-f", r"C:\cmd", "/c", "x"]),
    ],
)
def test_a_command_line_of_windows(line, words):
    assert split_windows_line(line) == words
