"""Programs whose connections the probe cannot see."""

import pytest

from whyred.probe.connections import unseen_programs


@pytest.mark.parametrize(
    ("command", "unseen"),
    [
        (["git", "describe", "--dirty"], []),
        (["git", "push"], ["git"]),
        (["/usr/bin/psql", "-c", "select 1"], ["psql"]),
        (["sh", "-c", "echo 'a; b' >> notes 2>&1 && mv a b"], []),
        (["sh", "-c", "true; echo $(redis-cli flushall) | cat"], ["redis-cli"]),
        (["python3.12", "-m", "shop"], []),
        (["python", "-I", "-m", "shop"], ["python"]),
    ],
)
def test_programs_that_could_connect_unseen(command, unseen):
    assert list(unseen_programs(command, is_injected=True)) == unseen
