"""`whyred hunt`, on small projects with planted flaky tests."""

import json
import signal

import pytest
from projects import VICTIM

CULPRIT = "test_b.py::test_culprit"


def hunt(project, *arguments):
    before = project.files()
    done = project.whyred("hunt", "--json", *arguments)
    assert done.returncode in (0, 1), done.stderr
    answer = json.loads(done.stdout)
    assert done.returncode == any(not finding["known"] for finding in answer["findings"])
    assert project.files() == before or {"--apply", "--update-baseline"} & {*arguments}
    return answer


def causes(answer):
    return sorted((finding["test"], finding["cause"]) for finding in answer["findings"])


def leak(project, **more):
    """The victim comes first, so the default order passes."""
    return project.write(
        test_a="import state\ndef test_victim(): assert not state.seen",
        test_b="import state\ndef test_culprit(): state.seen.append(1)",
        **more,
    )


def test_a_steady_suite_gives_no_finding_and_says_what_was_covered(project):
    project.plant(culprit="pass").write(test_broken="def test_broken(): assert False")
    answer = hunt(project)
    assert (answer["findings"], answer["stopped"]) == ([], None)
    assert answer["failing"] == ["test_broken.py::test_broken"]
    assert all(each["done"] == each["planned"] for each in answer["coverage"])


def test_a_leak_that_cleaners_hide_in_most_orders_is_aimed_at(project):
    cleaners = "".join(f"def test_{n}(): state.seen.clear()\n" for n in range(30))
    project.plant().write(test_c=f"import state\n{cleaners}", test_a=f"import state\n{cleaners}")
    (finding,) = hunt(project)["findings"]
    assert (finding["test"], finding["culprits"]) == (VICTIM, [CULPRIT])
    assert finding["state"][0]["name"] == "state.seen"
    project.assert_replays(finding)


@pytest.mark.parametrize(
    ("cause", "planted"),
    [
        ("brittle", {"victim": "assert state.seen"}),
        ("second-run", {"culprit": "pass", "victim": "os.mkdir('once')"}),
        ("hash-seed", {"victim": "assert list({'a', 'b', 'c'}) == ORDER", "imports": "ORDER = ?"}),
        ("random", {"victim": "assert random.random() > 0.1", "imports": "import random"}),
        ("clock", {"victim": "assert date.today().timetuple()[1:3] != (2, 29)"}),
        ("timezone", {"victim": "assert datetime.fromtimestamp(0).year == 1970"}),
        ("polluted", {"victim": "state.seen and os.abort()"}),
    ],
)
def test_each_kind_of_cause(project, cause, planted):
    project.environment |= {"TZ": "UTC", "PYTHONHASHSEED": "0"}
    order = project.run(project.python, "-c", "print(list({'a', 'b', 'c'}))").stdout
    imports = planted.get("imports", "from datetime import date, datetime").replace("?", order)
    project.plant(**planted | {"imports": imports})
    answer = hunt(project)
    assert causes(answer) == [(VICTIM, cause)]
    replayed = project.run("sh", "-c", answer["findings"][0]["replay"])
    assert replayed.returncode not in (0, 2, 4, 5), replayed.stdout


def test_a_date_that_is_read_at_import(project):
    project.write(
        test_a="""
        from datetime import date
        TODAY = date.today()
        def test_steady(): assert abs((date.today() - TODAY).days) < 2
        def test_leap(): assert date.today() and (TODAY.month, TODAY.day) != (2, 29)
        """
    )
    answer = hunt(project)
    assert causes(answer) == [("test_a.py::test_leap", "clock")]
    assert "test_steady" not in str(answer)


def test_a_victim_with_two_causes_gets_two_findings(project):
    project.plant(victim="assert not state.seen; state.seen.append(2)")
    assert causes(hunt(project)) == [(VICTIM, "polluted"), (VICTIM, "second-run")]


def test_victims_are_grouped_and_one_patch_cures_all(project):
    leak(
        project,
        test_c="import state\ndef test_also(): assert len(state.seen) == 0",
        test_d="import os\ndef test_mode(): assert 'MODE' not in os.environ",
        test_e="import os\ndef test_set(): os.environ['MODE'] = 'x'",
    )
    answer = hunt(project, "--apply")
    groups = {
        finding["test"].partition("::")[2]: finding["group"] for finding in answer["findings"]
    }
    assert groups["test_victim"] == groups["test_also"] != groups["test_mode"]
    assert all(finding["fixed"] for finding in answer["findings"])
    assert answer["fix"]["verified"] and answer["fix"]["applied"]
    assert hunt(project)["findings"] == []


def test_findings_appear_at_once_and_an_interrupted_hunt_resumes(project):
    slow = "".join(f"def test_{n}(): time.sleep(0.02)\n" for n in range(16))
    leak(project, test_c=f"import time\n{slow}")
    with project.start(*project.command("hunt")) as process:
        assert process.stdout.readline() == "Found test_a.py::test_victim: polluted\n"
        process.send_signal(signal.SIGINT)
        assert "Left out" in process.communicate()[0]
    assert process.returncode == 1 and not project.processes()
    answer = hunt(project)
    assert answer["saved_trials"] and answer["stopped"] is None
    assert causes(answer) == [("test_a.py::test_victim", "polluted")]
    assert hunt(project, "--budget", "5s")["saved_trials"] == 0


def test_a_seed_repeats_the_orders(project, witness):
    tests = "".join(f"def test_{n}(): state.seen.append({n})\n" for n in range(4))
    say = f"def test_last():\n    {witness.say('state.seen')}\n"
    project.write(test_a=f"import state\n{tests}{say}")

    def orders(seed):
        witness.lines().clear()
        hunt(project, "--seed", seed, "--jobs", "1")
        return sorted(witness.lines())

    assert orders("1") == orders("1") != orders("2")


def git(project, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    assert project.run("git", *identity, *arguments).returncode == 0


def test_changed_tries_only_new_or_edited_tests_as_victims_and_culprits(project):
    old = "import os\ndef test_mode(): assert 'MODE' not in os.environ\n"
    leak(project, test_c=old + "def test_edited():\n    pass\n")
    project.write({".gitignore": "__pycache__\n"})
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Start"]):
        git(project, *command)
    git(project, "switch", "-c", "topic")
    assert hunt(project, "--changed")["changed"] == []
    project.write(
        test_c=old + "def test_edited():\n    os.environ['MODE'] = 'x'\n",
        test_d="import state\ndef test_new(): assert not state.seen",
    )
    answer = hunt(project, "--changed", "main")
    assert answer["changed"] == ["test_c.py::test_edited", "test_d.py::test_new"]
    assert [test for test, _ in causes(answer)] == ["test_c.py::test_mode", "test_d.py::test_new"]
    done = project.whyred("hunt", "--changed", "nowhere")
    assert done.returncode == 2 and "nowhere" in done.stderr


@pytest.mark.parametrize(
    "variables",
    [
        {"GITHUB_ACTIONS": "true", "GITHUB_BASE_REF": "release"},
        {"BUILDKITE": "true", "BUILDKITE_PULL_REQUEST_BASE_BRANCH": "release"},
        {"GITLAB_CI": "true", "CI_DEFAULT_BRANCH": "release"},
    ],
)
def test_changed_starts_from_the_branch_that_ci_names(project, variables):
    git(project, "init", "-b", "main")
    for branch in ("release", "topic"):
        git(project, "add", ".")
        git(project, "commit", "-m", "More")
        git(project, "switch", "-c", branch)
        project.write({f"test_{branch}.py": "def test_it(): pass"})
    project.environment |= variables
    assert hunt(project, "--changed")["changed"] == ["test_topic.py::test_it"]


def test_removing_a_decorator_is_an_edit(project):
    test = "def test_it(): pass\n"
    project.write(test_a=f"import pytest\n\n@pytest.mark.skip\n{test}")
    for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Start"]):
        git(project, *command)
    project.write(test_a=f"import pytest\n\n{test}")
    assert hunt(project, "--changed")["changed"] == ["test_a.py::test_it"]


def test_a_trial_that_runs_no_test_covers_nothing(project):
    answer = hunt(
        project.write(test_a="import os\nassert 'LC_ALL' not in os.environ\ndef test_it(): pass")
    )
    assert [each["done"] for each in answer["coverage"] if each["experiment"] == "locales"] == [0]
    assert "A trial of locales ran no test" in answer["notes"][0]


def test_a_baseline_lets_only_new_findings_fail(project):
    leak(project)
    assert project.whyred("hunt", "--baseline", "known.json").returncode == 2
    hunt(project, "--baseline", "known.json", "--update-baseline")
    path = project.path / "known.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    project.write(test_c="import state\ndef test_also(): assert not state.seen")
    known = {f["test"]: f["known"] for f in hunt(project, "--baseline", "known.json")["findings"]}
    assert known == {"test_a.py::test_victim": True, "test_c.py::test_also": False}


def test_a_name_stays_text_in_markdown_and_annotations(project):
    victim = """
        import pytest, state
        @pytest.mark.parametrize("_", ["``` <b>@all</b> 100%"])
        def test_victim(_):
            assert not state.seen, "x\\r::warning::no"
    """
    leak(project).write(test_a=victim)
    (project.top / "summary.md").write_text("Earlier\n")
    done = project.whyred("hunt", "--annotate", "--markdown", str(project.top / "summary.md"))
    (line,) = [line for line in done.stdout.splitlines() if line.strip().startswith("::")]
    assert line.startswith("::error file=test_a.py,line=2,title=Flaky test%3A polluted::test_a.py")
    assert "100%25]" in line
    markdown = (project.top / "summary.md").read_text()
    assert markdown.startswith("Earlier\n## whyred hunt\n")
    assert "### ```` test_a.py::test_victim[``` <b>@all</b> 100%] ```` fails" in markdown
    assert "\n````sh\n" in markdown


def test_a_short_budget_says_what_it_left_out(project):
    slow = "".join(f"def test_{n}(): time.sleep(0.05)\n" for n in range(40))
    answer = hunt(project.write(test_a=f"import time\n{slow}"), "--budget", "8s")
    assert answer["stopped"] == "budget"
    assert any(each["done"] < each["planned"] for each in answer["coverage"])


def test_every_mode(project, mode):
    assert causes(hunt(leak(project), *mode)) == [("test_a.py::test_victim", "polluted")]
