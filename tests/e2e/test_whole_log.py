"""Logs with several failures. The rules are tested in tests/unit/diagnosis/whole_log/."""

import json
import os
import pty
import signal
import subprocess
import sys

from projects import TOP

APP = "def free(n):\n    return n >= 50\n\n\ndef vat():\n    return 20\n"


def module(*bodies, cases=2):
    mark = f"@pytest.mark.parametrize('n', range({cases}))"
    tests = (f"{mark}\ndef test_{n}(n):\n    {body}\n" for n, body in enumerate(bodies))
    return "import os, pytest, app, state\n" + "".join(tests)


def ids(name, number, cases=2):
    return {f"test_{name}.py::test_{number}[{n}]" for n in range(cases)}


def diagnose(project, *arguments, source="ci.log", status=0):
    before = project.files()
    done = project.whyred("diagnose", "--json", "--from", source, *arguments)
    assert done.returncode == status, done.stdout + done.stderr
    assert "--apply" in arguments or project.files() == before
    return json.loads(done.stdout)


def explained(answer):
    return [{each["test"], *each["also"]} for each in answer["diagnoses"]]


def test_the_demo(project):
    done = project.run(sys.executable, str(TOP / "examples/demo.py"))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "\n31 failures, 3 causes.\n" in done.stdout
    for part in ("11 tests  change", '"Tidy shipping"', "SHOP_MODE: live", "10 tests  polluted"):
        assert part in done.stdout


def test_one_patch_mends_three_causes_and_the_history_knows_each_test(repository):
    project = repository.project
    leak = "import state\n\n\ndef test_leak():\n    state.seen.append(1)\n"
    tests = module("assert app.free(50)", "assert app.vat() == 20", "assert not state.seen")
    repository.commit(app=APP, test_a=leak, test_b=tests)
    repository.commit(app=APP.replace(">=", ">"))
    repository.commit(app=APP.replace(">=", ">").replace("20", "2"))
    project.pytest("--junitxml=junit.xml")
    answer = diagnose(project, "--apply", "--html", "page.log", source="junit.xml")
    assert explained(answer) == [ids("b", n) for n in range(3)]
    assert answer["fix"]["applied"] and (project.path / "app.py").read_text() == APP
    assert project.pytest().returncode == 0
    assert "6 failures, 3 causes." in (project.path / "page.log").read_text()

    project.write({"answer.json": json.dumps(answer)})
    repository.json("ingest", "answer.json", "junit.xml", "--db", "other.db")
    past = repository.json("history", "test_b.py::test_2[1]", "--db", "other.db")
    assert [each["cause"] for each in past["diagnoses"]] == ["polluted"]


def test_quick_blames_a_commit_only_for_the_tests_that_it_broke(repository):
    project = repository.project
    repository.commit(app=APP, test_b=module("assert app.free(50)", "assert app.vat() == 20"))
    first = repository.commit(app=APP.replace(">=", ">"))
    second = repository.commit(app=APP.replace(">=", ">").replace("20", "2"))
    repository.commit(test_c=module("assert app.free(50)"))  # It is newer than its bug.
    project.write({"ci.log": project.pytest("-q").stdout})
    answer = diagnose(project, "--quick", "--no-mount")
    assert [each["change"]["commit"] for each in answer["diagnoses"]] == [first, second]
    assert explained(answer) == [ids("b", 0) | ids("c", 0), ids("b", 1)]


def test_files_that_cannot_be_collected_share_a_cause_with_tests(repository):
    project, importing = repository.project, "from app import vat\ndef test_it(): pass"
    repository.commit(app=APP, test_a=importing, test_b=importing, test_c=module("app.vat()"))
    repository.commit(app=APP.replace("vat", "tax"))
    project.write({"ci.log": project.pytest("--continue-on-collection-errors").stdout})
    assert explained(diagnose(project, "--quick")) == [{"test_a.py", "test_b.py", *ids("c", 0)}]


def test_a_release_that_only_ci_has_explains_several_tests(project, index):
    for version in ("1.0", "2.0"):
        index.release("lib", version)
    checks = module("assert app.lib.VERSION < (2,)", "{(1, 0): 1}[app.lib.VERSION]")
    project.write({"requirements.txt": "lib\n"}, app="import lib", test_a=checks)
    index.install("lib==2.0")
    project.write({"ci.log": f"Successfully installed lib-2.0\n{project.pytest('-v').stdout}"})
    index.install("lib==1.0")
    answer = diagnose(project, "--quick")
    assert [each["cause"] for each in answer["diagnoses"]] == ["dependency"]
    assert explained(answer) == [ids("a", 0) | ids("a", 1)]


def test_an_answer_is_piped_as_it_is_proved_and_survives_an_interrupt(project):
    waits = "import time; assert not os.environ.get('FAIL'); time.sleep(600)"
    project.write(app="", test_a=module("state.seen.append(1)", "assert not state.seen", cases=3))
    project.write(test_b=module(waits), test_c=module(waits, cases=1))
    sessions = "python -m pytest -v test_a.py; FAIL=1 python -m pytest -v test_[bc].py"
    log = project.run("sh", "-c", sessions).stdout
    terminal, progress = pty.openpty()
    command = project.write({"ci.log": log}).command("diagnose", "--from", "ci.log", "--quick")
    streams = {"stdout": subprocess.PIPE, "stderr": progress, "text": True}
    drain = subprocess.Popen(["cat"], stdin=terminal, stdout=subprocess.DEVNULL, stderr=progress)
    with subprocess.Popen(command, cwd=project.path, env=project.environment, **streams) as process:
        assert any("3 tests fail because an earlier test" in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        rest = process.stdout.read()
    drain.kill(), drain.wait(), os.close(terminal), os.close(progress)
    assert process.returncode == 1 and not project.processes()
    assert "6 failures, 1 cause; 3 without a proved cause." in rest
    assert "undiagnosed: we were interrupted" in rest and "test_c.py::test_0[0]" in rest


def test_a_run_diagnoses_all_its_failures_and_so_does_a_plain_diagnosis(project):
    project.write(app="", test_a=module("state.seen.append(1)", "assert not state.seen", cases=5))
    done = json.loads(project.whyred("run", "--diagnose", "--json").stdout)
    assert explained(done) == [ids("a", 1, cases=5)] and done["undiagnosed"] == []
    again = json.loads(project.whyred("diagnose", "--quick", "--json").stdout)
    assert explained(again) == explained(done)
