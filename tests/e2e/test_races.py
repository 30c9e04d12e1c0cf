"""Races. Each is planted so that it almost never, or almost always, fails by itself."""

import re

import pytest


def assert_race(project, *flags):
    answer = project.diagnose(*flags)
    assert answer["cause"] == "race", answer
    natural, *disturbed = answer["rates"]
    assert natural["experiment"] == "as it is"
    assert all(rate["low"] <= rate["failed"] / rate["runs"] <= rate["high"] for rate in disturbed)
    return answer, {factor["code"] for factor in answer["factors"]}


def test_a_lost_update_between_threads(project):
    project.write(
        test_z="""
        import threading
        class Counter:
            count = 0
            def add(self):
                seen = self.count
                self.count = seen + 1
        def test_victim():
            counter = Counter()
            threads = [threading.Thread(target=counter.add) for _ in range(2)]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
            assert counter.count == 2
        """
    )
    answer, lines = assert_race(project)
    assert lines == {"self.count = seen + 1"}
    # The replay finds its line again after an edit, and passes once that line is guarded.
    text = "\n\n" + (project.path / "test_z.py").read_text()
    (project.path / "test_z.py").write_text(text)
    replays = (project.run("sh", "-c", answer["replay"]).returncode for _ in range(20))
    assert 1 in replays
    lock = "def add(self, lock=threading.Lock()):\n      with lock:"
    (project.path / "test_z.py").write_text(text.replace("def add(self):", lock))
    assert project.run("sh", "-c", answer["replay"]).returncode == 0


def test_sound_threads_tasks_and_children_are_no_race(project):
    project.write(
        test_z="""
        import asyncio, subprocess, threading
        def test_victim():
            done, lock = [0], threading.Lock()
            def add():
                with lock:
                    seen = done[0]
                    done[0] = seen + 1
            threads = [threading.Thread(target=add) for _ in range(2)]
            [thread.start() for thread in threads]
            [thread.join(60) for thread in threads]
            async def main():
                event = asyncio.Event()
                async def waiter():
                    await event.wait()
                    done[0] += 1
                task = asyncio.create_task(waiter())
                await asyncio.sleep(0)
                event.set()
                await asyncio.sleep(0)
                assert task.done()
            asyncio.run(main())
            assert done == [3] and subprocess.run(["true"]).returncode == 0
        """
    )
    answer = project.diagnose()
    assert answer["cause"] == "not-reproduced"
    assert "with disturbed timing" in {row["experiment"] for row in answer["evidence"]}


@pytest.mark.parametrize("flags", [[], ["--no-mount"]])
def test_a_sleep_that_is_assumed_to_be_long_enough(project, flags):
    project.write(
        test_z="""
        import threading, time
        def test_victim():
            done = []
            def work():
                done.append(1)
            threading.Thread(target=work).start()
            time.sleep(0.1)
            assert done
        """
    )
    assert assert_race(project, "--quick", *flags)[1] == {"done.append(1)"}


@pytest.mark.parametrize("before_its_sleep", ["pass", "threading.Event().wait(2e-2)"])
def test_a_test_that_does_not_wait_is_a_race_and_not_broken(project, before_its_sleep):
    project.write(
        test_z=f"""
        import threading, time
        def test_victim():
            done = []
            def work():
                {before_its_sleep}
                time.sleep(0.1)
                done.append(1)
            threading.Thread(target=work).start()
            assert done
        """
    )
    answer, lines = assert_race(project, "--quick")
    assert lines == {"assert done"}
    assert re.fullmatch(r"a delay of \d+ ms before test_z.py:9", answer["factors"][0]["passes"])


def test_tasks_that_are_assumed_to_finish_in_order(project):
    project.write(
        test_z="""
        import asyncio
        async def main():
            done = []
            async def fetch(name, seconds):
                await asyncio.sleep(seconds)
                done.append(name)
            await asyncio.gather(fetch("a", 0.001), fetch("b", 0.05))
            return done
        def test_victim():
            assert asyncio.run(main()) == ["a", "b"]
        """
    )
    answer, lines = assert_race(project, "--quick")
    assert lines == {"await asyncio.sleep(seconds)"}
    assert "in the await at" in answer["factors"][0]["fails"]


def test_child_processes_that_share_a_file(project):
    project.write(
        add="""
        import pathlib, sys, time
        def add(file):
            seen = file.read_text()
            file.write_text(seen + "x")
        if sys.argv[2:]:
            sys.stdin.read()
            time.sleep(float(sys.argv[2]))
            add(pathlib.Path(sys.argv[1]))
        """,
        test_z="""
        import subprocess, sys
        def test_victim(tmp_path):
            (file := tmp_path / "count").touch()
            command = [sys.executable, "add.py", file]
            late = subprocess.Popen([*command, "0.2"], stdin=subprocess.PIPE)
            early = subprocess.Popen([*command, "0"], stdin=subprocess.PIPE)
            early.stdin.close(), late.stdin.close()
            early.wait(), late.wait()
            assert file.read_text() == "xx"
        """,
    )
    answer, _ = assert_race(project, "--quick")
    assert answer["factors"][0]["used_at"]


def test_a_program_that_is_assumed_to_start_in_time(project):
    project.write(
        test_z="""
        import subprocess, time
        def test_victim(tmp_path):
            subprocess.Popen(["sh", "-c", "sleep 0.02; touch ready"], cwd=tmp_path)
            time.sleep(0.2)
            assert (tmp_path / "ready").exists()
        """
    )
    answer, _ = assert_race(project, "--quick")
    assert answer["factors"][0]["fails"].endswith("in the child started at test_z.py:3")


def test_locks_taken_in_opposite_orders(project):
    project.write(
        test_z="""
        import threading
        def test_victim():
            a, b = threading.Lock(), threading.Lock()
            def take(first, second):
                with first:
                    with second:
                        pass
            threads = [threading.Thread(target=take, args=pair) for pair in ((a, b), (b, a))]
            [thread.start() for thread in threads]
            [thread.join() for thread in threads]
        """
    )
    answer, lines = assert_race(project, "--quick")
    assert (answer["symptom"], lines) == ("hang", {"with second:"})


def test_a_missing_wait_that_a_delay_would_hide_is_broken(project):
    project.write(
        test_z="""
        import time
        def throttle(): pass
        def test_victim():
            began = time.monotonic()
            throttle()
            assert time.monotonic() - began > 1
        """
    )
    assert project.diagnose()["cause"] == "broken"


def test_workers_of_a_pool_that_are_assumed_to_finish_in_order(project):
    project.write(
        test_z="""
        import multiprocessing, time
        def work(seconds):
            time.sleep(seconds)
            return seconds
        def test_victim():
            with multiprocessing.get_context("fork").Pool(2) as pool:
                assert list(pool.imap_unordered(work, [0, 0.1])) == [0, 0.1]
        """
    )
    answer, _ = assert_race(project, "--quick")
    assert answer["factors"][0]["fails"].endswith(", in one process")


def test_a_thread_that_starts_at_import_and_a_short_timeout(project):
    project.write(
        test_z="""
        import queue, threading
        jobs = queue.Queue()
        def serve():
            while job := jobs.get():
                job.set()
        threading.Thread(target=serve, daemon=True).start()
        def test_victim():
            jobs.put(done := threading.Event())
            assert done.wait(0.15)
        """
    )
    assert assert_race(project, "--quick")[1] == {"job.set()"}


def test_a_test_that_minds_being_watched_is_no_race(project):
    project.write(
        test_z="""
        import subprocess
        def test_victim():
            assert b"PYTHONPATH" not in subprocess.check_output(["env"])
        """
    )
    answer = project.diagnose()
    assert answer["cause"] == "not-reproduced"
    assert any("Merely watching" in note for note in answer["notes"])
