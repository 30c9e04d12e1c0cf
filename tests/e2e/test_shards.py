"""Plans, shards, slow lists and runner sizes."""

from running import outcomes, passing, run


def timed(repository, job, **seconds):
    cases = "".join(
        f'<testcase classname="{f}" name="test_ok[0]" time="{s}"/>' for f, s in seconds.items()
    )
    (repository.path / "t.xml").write_text(f'<testsuite name="pytest">{cases}</testsuite>')
    repository.json("ingest", "t.xml", "--job", job)


def files(answer):
    return sorted(
        {t["test"].partition(".")[0] for t in answer["tests"] if t["outcome"] == "passed"}
    )


def test_shards_with_and_without_a_history(repository):
    project = repository.project.write(**{f"test_{name}": passing(1) for name in "abcd"})
    repository.commit()
    assert "no times" in repository.json("plan", "--shards", "2", "--output", "p.json")["notes"][0]
    both = [files(run(project, "--shard", f"{n}/2", "--db", "other.db")) for n in (1, 2)]
    assert both == [["test_a", "test_c"], ["test_b", "test_d"]]
    assert repository.classes("--db", "other.db") == []
    assert repository.answer["jobs"] == ["tests 1/2", "tests 2/2"]

    timed(repository, "unit", test_a=30, test_b=10, test_c=10)
    timed(repository, "other", test_a=1, test_b=1, test_c=500)
    plan = repository.json("plan", "--target", "30s", "--job", "unit", "--output", "p.json")
    assert [shard["seconds"] for shard in plan["shards"]] == [30, 20]
    both = [files(run(project, "--shard", f"{n}/2", "--plan", "p.json")) for n in (1, 2)]
    assert both == [["test_a"], ["test_b", "test_c", "test_d"]]
    assert project.whyred("run", "--shard", "1/3", "--plan", "p.json").returncode == 2
    assert not run(project, "--shard", "9/9")["blocks"]


def test_slow_tests_are_skipped_in_one_job_and_run_in_the_other(repository):
    project = repository.project.write(test_a=passing(1), test_b=passing(1))
    repository.commit()
    timed(repository, "unit", test_a=90, test_b=1)
    timed(repository, "other", test_a=1, test_b=1)
    assert files(run(project, "--slow", "skip", "--job", "other")) == ["test_a", "test_b"]
    for _ in range(2):
        repository.commit()
        skipping = run(project, "--slow", "skip", "--job", "unit")
        assert files(skipping) == ["test_b"] and len(skipping["tests"]) == 2
        assert outcomes(run(project, "--slow", "only", "--job", "nightly")) == {
            "test_ok[0]": "passed"
        }
    for _ in range(2):
        repository.commit()
        assert files(run(project, "--slow", "only", "--job", "unit (slow)")) == ["test_a"]
    assert files(run(project, "--slow", "skip", "--job", "unit")) == ["test_a", "test_b"]


def test_a_reviewed_slow_list_stands_above_the_history(repository):
    project = repository.project.write(test_a=passing(1), test_b=passing(1))
    listed = '{"format": 1, "slow": {"unit": ["test_b.py::test_ok[0]"]}}'
    repository.commit({"whyred.toml": "slow.file = 'slow.json'", "slow.json": listed})
    timed(repository, "unit", test_a=90, test_b=1)
    assert files(run(project, "--slow", "skip", "--job", "unit")) == ["test_a"]
    assert files(run(project, "--slow", "only", "--job", "nightly")) == ["test_b"]
