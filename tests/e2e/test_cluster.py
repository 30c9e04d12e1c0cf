"""A real Dask scheduler with two worker processes, on loopback."""

import json
import shutil
import subprocess
import sys

import pytest
from projects import SUPPORT, VICTIM


class Cluster:
    def __init__(self, project):
        self.project, self.processes = project, []
        self.refused = project.top / "refused hosts"
        project.environment |= {
            "PYTHONPATH": str(SUPPORT / "loopback"),
            "REFUSED_HOSTS": str(self.refused),
        }
        file = project.top / "scheduler.json"
        self.start("scheduler", project.top, "--port", "0", "--scheduler-file", file)
        project.wait_for(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.flags = ["--scheduler", self.address]

    def start(self, role, folder, *arguments, **variables):
        command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *arguments]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        log = self.project.top / f"{len(self.processes)}.log"
        scratch = {"DASK_TEMPORARY_DIRECTORY": str(self.project.top), "PROJECT_UNDER_TEST": ""}
        with log.open("w") as file:
            environment = self.project.environment | scratch | variables
            process = subprocess.Popen(command, cwd=folder, env=environment, stderr=file)
        self.processes.append(process)
        self.project.wait_for(lambda: "Registered to" in log.read_text() or role == "scheduler")
        return process

    def worker(self, name, folder=None, **variables):
        arguments = [self.address, "--nthreads", "1", "--no-nanny"]
        return self.start(
            "worker", folder or self.project.path, *arguments, WORKER=name, **variables
        )


@pytest.fixture
def cluster(project):
    cluster = Cluster(project)
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()
    assert not cluster.refused.exists(), cluster.refused.read_text()


def tell(witness):
    return witness.say("os.environ.get('WORKER')")


def test_diagnose_runs_each_repeat_on_a_worker(project, cluster, witness):
    project.plant(victim=f"{tell(witness)}\nassert not state.seen")
    cluster.worker("same folder")
    cluster.worker("copy", shutil.copytree(project.path, project.top / "copy"))
    answer = project.diagnose("--quick", *cluster.flags)
    assert (answer["cause"], answer["culprits"]) == ("polluted", ["test_b.py::test_culprit"])
    assert {"same folder", "copy"} <= set(witness.lines())
    # Had Dask merged identical trials, the victim would have run less often than we counted.
    assert len(witness.lines()) >= sum(each["runs"] for each in answer["evidence"])
    project.assert_replays(answer)


@pytest.mark.parametrize("killed", [[1], [1, 2], [0]], ids=["one", "both", "the scheduler"])
def test_a_worker_killed_midway_loses_no_finding(project, cluster, witness, killed):
    project.write(
        test_b="import state\ndef test_culprit(): state.seen.append(1)",
        test_c="import time\n" + "".join(f"def test_{n}(): time.sleep(0.02)\n" for n in range(4)),
        test_d="import os\ndef test_once(): os.mkdir('once')",
        test_e=f"import os\ndef test_tell():\n    {tell(witness)}",
        test_z="import state\ndef test_victim(): assert not state.seen",
    )
    cluster.worker("doomed")
    cluster.worker("other")
    with project.start(*project.command("hunt", "--json", *cluster.flags)) as process:
        project.wait_for(lambda: witness.lines().count("doomed") >= 2)
        for number in killed:
            cluster.processes[number].kill()
        out, err = process.communicate()
    assert process.returncode == 1, err
    answer = json.loads(out)
    assert {(finding["test"], finding["cause"]) for finding in answer["findings"]} == {
        (VICTIM, "polluted"),
        ("test_d.py::test_once", "second-run"),
    }
    assert all(each["done"] == each["planned"] for each in answer["coverage"])


def test_a_variable_that_the_workers_lack_is_found_here(project, cluster):
    project.plant(victim="assert not os.getenv('SHOP_MODE')")
    cluster.worker("without it")
    project.environment["SHOP_MODE"] = "live"
    answer = project.diagnose("--quick", *cluster.flags)
    assert (answer["cause"], answer["factors"][0]["name"]) == ("environment", "SHOP_MODE")
    assert "workers may have other variables" in " ".join(answer["notes"])


def test_a_worker_that_differs_is_refused(project, cluster):
    copy = shutil.copytree(project.plant().path, project.top / "copy")
    (copy / "state.py").write_text("seen = [1]\n")
    cluster.worker("odd", copy, TZ="Asia/Tokyo")
    done = project.whyred("hunt", *cluster.flags)
    assert done.returncode == 2
    assert "file state.py has other contents" in done.stderr
    assert "$TZ is Asia/Tokyo there, and absent here" in done.stderr


def test_the_guard_would_stop_a_socket_toward_the_outside(project, cluster):
    event = "import sys; sys.audit('socket.connect', None, ('192.0.2.1', 80))"  # No real socket
    assert "not loopback" in project.run(sys.executable, "-c", event).stderr
    cluster.refused.unlink()


def test_no_scheduler(project, cluster):
    cluster.processes[0].kill()
    done = project.plant().whyred("diagnose", VICTIM, *cluster.flags)
    assert done.returncode == 2 and "no Dask scheduler answers" in done.stderr
