"""Every trial starts from the same files, and the user's files end as they began."""

import json
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest

CULPRIT, VICTIM = "test_b.py::test_culprit", "test_z.py::test_victim"
IMPORTS = "import shutil, sqlite3, subprocess, sys, tempfile, time\nfrom pathlib import Path"
DATA = {"data/keep.txt": "keep", "data/deep/old.txt": "old", "notes.txt": "mine"}

VANDAL = """
Path("notes.txt").write_text("theirs")
os.chmod("notes.txt", 0o600)
os.symlink("data/keep.txt", "link")
Path("link").write_text("through a link")
shutil.move("data/deep", "moved")
shutil.rmtree("data")
os.makedirs("data/new/deeper")
(Path.home() / ".config").mkdir()
(Path.home() / ".config/app").write_text("x")
Path(tempfile.gettempdir(), "left").write_text("x")
with sqlite3.connect("app.db") as db:
    db.execute("create table t (n)")
"""
UNTOUCHED = """
found = [
    Path("notes.txt").read_text() == "mine",
    Path("data/deep/old.txt").exists(),
    not (Path.home() / ".config").exists(),
    not Path(tempfile.gettempdir(), "left").exists(),
    not Path("app.db").exists(),
]
assert all(found)
"""


def test_changes_of_every_kind_reach_the_victim_and_no_further(project, mode):
    answer = project.write(DATA).plant(VANDAL, UNTOUCHED, IMPORTS).diagnose(*mode, "--quick")
    assert (answer["cause"], answer["culprits"]) == ("polluted", [CULPRIT])


@pytest.mark.parametrize("flags", [[], ["--no-mount"]])
def test_a_child_process_changes_files(project, flags):
    script = "echo x >> notes.txt; mv data/deep gone; mkdir ~/.config; rm data/keep.txt"
    project.write(DATA).plant(f"subprocess.run({script!r}, shell=True)", UNTOUCHED, IMPORTS)
    assert project.diagnose(*flags, "--quick")["culprits"] == [CULPRIT]


@pytest.mark.parametrize("way", ["directly", "through a new link"])
def test_a_child_changes_files_that_no_overlay_covers(project, way):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as outside:
        (kept := Path(outside, "kept")).write_text("mine")
        start = f"cd {outside}" if way == "directly" else f"ln -s {outside} ~/link"
        folder = "." if way == "directly" else "~/link"
        culprit = f"os.system('{start}; echo x >> {folder}/kept; touch {folder}/new')"
        project.plant(culprit, f"assert Path('{kept}').read_text() == 'mine'", IMPORTS)
        answer = project.diagnose()
        assert (os.listdir(outside), kept.read_text()) == (["kept"], "mine")
    assert answer["culprits"] == [CULPRIT]
    assert [each["name"] for each in answer["state"]] == [f"file {kept}"]


def test_a_file_that_collection_makes_outside_the_overlays(project):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as outside:
        log = f"Path('{outside}/log')"
        project.write(conftest=f"{IMPORTS}\nwith {log}.open('a') as log: log.write('a')")
        project.plant(f"{log}.write_text('b')", f"assert {log}.read_text() == 'a'", IMPORTS)
        answer = project.diagnose("--quick")
        assert (answer["culprits"], os.listdir(outside)) == ([CULPRIT], [])
    assert not any("slower" in note for note in answer["notes"])


def test_a_project_on_a_mount_of_its_own_is_forked_all_the_same(project):
    if project.run("sh", "-c", "unshare --mount true").returncode:
        pytest.skip("needs the right to mount")
    script = 'mkdir ../disk && mount --bind . ../disk && cd ../disk && exec "$@"'
    command = project.plant().command("diagnose", VICTIM, "--quick", "--json")
    answer = json.loads(project.run("unshare", "--mount", "sh", "-c", script, "-", *command).stdout)
    assert (answer["culprits"], answer["notes"]) == ([CULPRIT], [])


def test_an_untraced_change_is_left_and_reported(project):
    project.environment["WHYRED_NO_SECCOMP"] = "1"
    project.plant("state.seen.append(os.system('touch made'))")
    done = project.whyred("diagnose", VICTIM, "--no-mount", "--quick", "--json")
    assert (project.path / "made").exists()
    assert any("could not trace" in note for note in json.loads(done.stdout)["notes"])


def test_a_file_opened_at_import_is_not_shared_between_trials(project, mode):
    project.write(state="log = open('log.txt', 'a+')\nlog.write('start')\nlog.flush()")
    victim = "state.log.seek(0)\nassert state.log.read() == 'start'"
    project.plant("state.log.write('more')\nstate.log.flush()", victim)
    assert project.diagnose(*mode, "--quick")["culprits"] == [CULPRIT]


@pytest.mark.parametrize("mode", ["default", "journal", "audit"], indirect=True)
def test_a_wide_fixtures_files_survive_the_forks_that_tear_it_down(project, mode):
    project.write(
        conftest="""
        import os, pytest
        @pytest.fixture(scope="session", autouse=True)
        def database():
            os.mkdir("database")
            yield
            os.rmdir("database")
        """,
        test_a="""
        import os, pytest, state
        @pytest.mark.parametrize("n", range(1100))
        def test_case(n):
            state.seen.extend([n] if n == 70 or not os.path.exists("database") else [])
        """,
        test_z="import state\ndef test_victim(): assert not state.seen",
    )
    answer = project.diagnose(*mode)
    assert (answer["culprits"], answer["other_culprits"]) == (["test_a.py::test_case[70]"], [])


def test_a_rename_that_an_overlay_refuses_is_not_taken_for_a_broken_test(project):
    move = "os.replace(tempfile.mkstemp(dir='/var/tmp')[1], 'moved')\nassert not state.seen"
    if os.stat("/var/tmp").st_dev != project.path.stat().st_dev:
        pytest.skip("the rename would fail on the real files too")
    assert project.plant(victim=move, imports=IMPORTS).diagnose("--quick")["culprits"] == [CULPRIT]


def start_and_wait_inside_the_culprit(project, witness, *flags):
    daemon = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(999)'], "
    culprit = f"{VANDAL}\n{daemon} start_new_session=True)\n{witness.say(1)}\ntime.sleep(999)"
    project.write(DATA).plant(culprit, UNTOUCHED, IMPORTS)
    padding = "test_a.py::test_0\n" * 5000  # A short order would get a first try that is cut short.
    project.write({"order.txt": f"{CULPRIT}\n{padding}{VICTIM}\n"})
    before = project.files()
    process = project.start(*project.command("diagnose", "--from", "order.txt", "--json", *flags))
    project.wait_for(witness.lines)
    return process, before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_nothing_behind(project, witness, mode, number):
    process, before = start_and_wait_inside_the_culprit(project, witness, *mode)
    os.killpg(process.pid, number)
    answer = json.loads(process.communicate()[0])
    assert (process.returncode, answer["stopped"], answer["confirmed"]) == (1, "interrupt", False)
    assert project.files() == before
    assert not project.processes()


def test_the_next_start_recovers_from_a_kill(project, witness, mode):
    process, before = start_and_wait_inside_the_culprit(project, witness, *mode)
    os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    project.wait_for(lambda: not project.processes())
    assert project.whyred("diagnose", "test_z.py::typo").returncode == 2
    assert project.files() == before


def test_recovery_keeps_what_the_user_wrote_since(project, witness):
    process, _ = start_and_wait_inside_the_culprit(project, witness, "--no-mount")
    process.kill()
    process.communicate()
    project.wait_for(lambda: not project.processes())
    notes = project.path / "notes.txt"
    notes.write_text("edited since")
    os.utime(notes, (0, notes.stat().st_mtime + 1))
    done = project.whyred("diagnose", "test_a.py::test_0", "--budget", "1s", "--json")
    assert notes.read_text() == "edited since"
    assert (project.path / "data/keep.txt").read_text() == "keep"
    assert any("notes.txt" in note for note in json.loads(done.stdout)["notes"])
    shelved = [p.read_text() for p in project.path.glob(".whyred/recovered/**/notes.txt")]
    assert shelved == ["mine"]


def test_the_users_edits_during_a_trial_are_kept(project, witness, mode):
    process, _ = start_and_wait_inside_the_culprit(project, witness, *mode)
    project.write({"draft.txt": "new", "test_c.py": "# edited"})
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert (project.path / "draft.txt").read_text() == "new"
    assert (project.path / "test_c.py").read_text() == "# edited"
    assert (project.path / "notes.txt").read_text() == "mine"


@pytest.mark.skipif(sys.platform != "linux", reason="overlays are for Linux")
def test_a_socket_under_a_covered_folder_stays_reachable(project):
    import socket

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as server:
        server.bind(path := f"/tmp/whyred-test-{os.getpid()}.sock")
        try:
            connect = f"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).connect({path!r})"
            project.plant(f"{connect}\nstate.seen.append(1)", imports="import socket")
            assert project.diagnose("--quick")["culprits"] == [CULPRIT]
        finally:
            os.unlink(path)
