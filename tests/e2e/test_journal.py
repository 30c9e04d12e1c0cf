"""Without overlays, only a trial's own writes are undone, and its patches stay off the disk."""

import json
import os
import socket

import pytest

CULPRIT, VICTIM = "test_b.py::test_culprit", "test_z.py::test_victim"
JOURNALS = pytest.mark.parametrize("mode", ["journal", "audit"], indirect=True)


class Meeting:
    """The first trial to arrive waits, over UDP, until we have acted as the user."""

    def __init__(self, project):
        self.project, self.socket = project, socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.settimeout(0.1)
        address = self.socket.getsockname()
        project.write(
            meeting=f"""
            import socket
            def wait():
                with socket.socket(type=socket.SOCK_DGRAM) as channel:
                    channel.sendto(b".", {address})
                    channel.recv(1)
            """
        )

    def diagnose(self, act, *flags):
        command = self.project.command("diagnose", VICTIM, "--json", "--quick", *flags)
        process, acts = self.project.start(*command), [act]
        with self.socket:
            while process.poll() is None:
                try:
                    sender = self.socket.recvfrom(1)[1]
                except TimeoutError:
                    continue
                acts and acts.pop()()
                self.socket.sendto(b".", sender)
        assert not acts
        return json.loads(process.communicate()[0])


@JOURNALS
def test_a_trials_patch_is_never_in_the_users_file(project, witness, mode):
    """The tests themselves read the file, as an editor would."""
    project.write(
        test_z=f"""
        import hashlib, state
        def test_victim():
            {witness.say("hashlib.md5(open('test_b.py', 'rb').read()).hexdigest()")}
            assert not state.seen
        """,
        test_b="import state\ndef test_culprit(): state.seen.append(1)",
    )
    (project.path / "test_b.py").chmod(0o444)
    assert project.diagnose(*mode, "--fix")["fix"]["verified"]
    assert len(set(witness.lines())) == 1
    assert project.pytest().returncode == 1  # No bytecode of the patch is left either.


@pytest.mark.parametrize("mode", ["default", "audit"], indirect=True)
def test_a_python_child_imports_the_patch_too(project, mode):
    loop = """
        import subprocess, sys
        NAMES = "import test_loop as m; print(m.test_loop.__code__.co_argcount)"
        def test_loop():
            for n in range(2):
                assert is_as_here(n)
        def is_as_here(n):
            seen = subprocess.check_output([sys.executable, "-c", NAMES])
            return int(seen) == test_loop.__code__.co_argcount
    """
    done = project.write(test_loop=loop).whyred("split", "test_loop.py::test_loop", *mode)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("where", ["imports", "culprit"])
def test_the_users_commit_during_a_trial_stays(repository, where):
    project, meeting = repository.project, Meeting(repository.project)
    stamp = "subprocess.run(['git', 'describe', '--always', '--dirty'], capture_output=True)"
    parts = {"imports": "import meeting, subprocess\n", "culprit": ""}
    parts[where] += stamp
    project.plant(
        f"{parts['culprit']}\nmeeting.wait()\nstate.seen.append(1)", imports=parts["imports"]
    )
    repository.commit()
    os.utime(project.path / "state.py", (0, 0))  # git now wants to refresh its index.
    answer = meeting.diagnose(repository.commit, "--no-mount")
    assert answer["culprits"] == [CULPRIT]
    assert repository.git("status", "--short") == ""


@JOURNALS
@pytest.mark.parametrize("own", ["", "state.log.write('own\\n'); state.log.flush()"])
def test_lines_that_another_program_appends_to_a_log_stay(project, mode, own):
    meeting, log = Meeting(project), project.path / "app.log"
    project.write({"app.log": "old\n"}, state="seen, log = [], open('app.log', 'a')")
    project.plant(f"{own}\nmeeting.wait()\nstate.seen.append(1)", imports="import meeting")

    def append():
        with log.open("a") as file:
            file.write("theirs\n")

    answer = meeting.diagnose(append, *mode)
    assert answer["culprits"] == [CULPRIT]
    assert [line for line in log.read_text().split() if line != "own"] == ["old", "theirs"]
    assert any("Another program wrote app.log" in note for note in answer["notes"])


@JOURNALS
def test_a_save_over_a_trials_write_is_in_place_or_kept(project, mode):
    meeting, notes = Meeting(project), project.path / "notes.txt"
    culprit = "with open('notes.txt', 'w') as file:\n    meeting.wait()\nstate.seen.append(1)"
    project.write({"notes.txt": "old"}).plant(culprit, imports="import meeting")
    answer = meeting.diagnose(lambda: notes.write_text("an hour of work"), *mode)
    kept = [path.read_text() for path in project.path.glob(".whyred/displaced/*/notes.txt*")]
    assert "an hour of work" in kept and notes.read_text() == "old"
    assert any("notes.txt" in note and "displaced" in note for note in answer["notes"])


@JOURNALS
def test_a_save_over_a_file_that_collection_wrote_stays(project, mode):
    meeting, version = Meeting(project), project.path / "version.txt"
    project.write({"version.txt": "old"}, conftest="open('version.txt', 'w').write('built')")
    project.plant("meeting.wait()\nstate.seen.append(1)", imports="import meeting")
    meeting.diagnose(lambda: version.write_text("edited"), *mode, "--jobs", "1")
    assert version.read_text() == "edited"


@JOURNALS
@pytest.mark.parametrize(
    "write",
    [
        "file = open('notes.txt', 'a+'); file.write('x'); file.seek(0); time.sleep(0.3)",
        "os.close(os.open('notes.txt', os.O_TRUNC)); os.system('sleep 0.5; echo x >> notes.txt')",
    ],
    ids=["read back", "by a child"],
)
def test_a_trials_own_late_write_is_not_taken_for_another_programs(project, mode, write):
    project.write({"notes.txt": "mine"}).plant(
        f"{write}\nstate.seen.append(1)", imports="import time"
    )
    assert project.diagnose(*mode, "--quick")["culprits"] == [CULPRIT]


@JOURNALS
def test_a_socket_file_that_a_trial_binds_is_removed(project, mode):
    victim = "socket.socket(socket.AF_UNIX).bind('left.sock')\nassert not state.seen"
    project.plant(victim=victim, imports="import socket")
    assert project.diagnose(*mode, "--quick")["culprits"] == [CULPRIT]


def test_signals_make_no_held_call_fail(project):
    victim = """
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
        try:
            for _ in range(100):
                os.mkdir("lock")
                os.rmdir("lock")
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        assert not state.seen
    """
    answer = project.plant(victim=victim, imports="import signal").diagnose("--no-mount", "--quick")
    assert (answer["culprits"], answer["failure"]["exception"]) == ([CULPRIT], "AssertionError")


def test_an_overlay_has_a_limit(project):
    if project.run("sh", "-c", "unshare --mount true").returncode:
        pytest.skip("needs the right to mount")
    project.write({"whyred.toml": "overlay-limit = '4M'"})
    victim = "with {} as file:\n    file.write(bytes(5 << 20))\nassert not state.seen"
    done = project.plant(victim=victim.format("open('big', 'wb')")).whyred("diagnose", VICTIM)
    assert done.returncode == 2 and "4.0 MiB" in done.stderr and "--no-mount" in done.stderr
    project.plant(victim=victim.format("tempfile.TemporaryFile()"), imports="import tempfile")
    assert project.diagnose("--quick")["culprits"] == [CULPRIT]
