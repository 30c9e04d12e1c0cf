"""The kernel's counters of kills for lack of memory."""

import pytest

from whyred.exits import memory


@pytest.mark.parametrize(
    ("groups", "counter", "where"),
    [
        ("0::/ci/job", "sys/fs/cgroup/ci/job/memory.events", "in its control group"),
        ("0::/ci/job", "sys/fs/cgroup/ci/memory.events", "in its control group"),
        ("4:memory:/ci\n0::/", "sys/fs/cgroup/memory/ci/memory.oom_control", "control group"),
        ("4:memory:/docker/1", "sys/fs/cgroup/memory/memory.oom_control", "control group"),
        ("0::/", "proc/vmstat", "on this machine"),
    ],
)
def test_kills_for_memory_are_told_by_the_narrowest_counter(
    tmp_path, monkeypatch, groups, counter, where
):
    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)

    monkeypatch.setattr(memory, "ROOT", tmp_path)
    write("proc/self/cgroup", groups)
    write("proc/vmstat", "oom_kill 3\n")
    write(counter, "oom_kill_disable 0\noom_kill 3\n")
    kills = memory.MemoryKills()
    write("proc/vmstat", "oom_kill 9\n")  # In another container
    write(counter, "oom_kill_disable 1\noom_kill 3\n")
    assert not kills.happened
    assert "not by the kernel's out-of-memory killer" in kills.explain()
    write(counter, "oom_kill 4\n")
    assert kills.happened
    assert f"{where} for lack of memory" in kills.explain()


def test_no_counter_no_claim(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "ROOT", tmp_path)
    assert "does not say" in memory.MemoryKills().explain()
