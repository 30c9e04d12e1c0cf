"""`diagnose --from` with an address on GitHub."""

import json

import pytest
from projects import CULPRIT, VICTIM

pytestmark = pytest.mark.github


def test_a_run_its_job_and_its_pull_request(on_github):
    stage, fake, project = on_github, on_github.fake, on_github.project
    number = stage.propose()
    project.environment.pop("GITHUB_TOKEN", None)
    project.plant(imports='assert "GITHUB_TOKEN" not in os.environ').whyred(
        "run", "--record", str(record := project.top / "run.json")
    )
    stage.finish_job(stage.tip(), "main", None, {}, has_failed=False)
    stage.finish_job(stage.head(number), "change-0", number, {}, has_failed=True)
    run = next(each for each in fake.lists["/actions/runs"] if each["conclusion"] == "failure")
    run["created_at"], job = fake.tick(), fake.lists[f"/actions/runs/{run['id']}/jobs"][-1]
    lines = project.pytest("-v").stdout.splitlines(keepends=True)
    project.environment |= {"GITHUB_API_URL": fake.url, "GITHUB_TOKEN": fake.TOKEN}
    refused = project.whyred("diagnose", "--from", run["html_url"])
    assert refused.returncode == 2 and "no failing test in the jobs that failed" in refused.stderr

    log = "".join(f"2026-01-02T03:04:05.6789012Z {line}" for line in lines)
    fake.files[f"/actions/jobs/{job['id']}/logs"] = log.encode()
    for address in (f"{job['html_url']}#step:4:1", f"https://github.com/o/r/pull/{number}/checks"):
        fake.asked.clear()
        answer = project.diagnose("--quick", "--from", address, test=None)
        assert (answer["test"], answer["culprits"]) == (VICTIM, [CULPRIT])
        assert sum(path.endswith("/logs") for path in fake.asked) == 2  # The green run's too

    stage.finish_job(
        stage.head(number), "change-0", number, {"run.json": record.read_text()}, has_failed=True
    )
    assert project.diagnose("--quick", "--from", run["html_url"], test=None)["confirmed"]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("https://other.invalid/o/r/actions/runs/1", "is not the GitHub at"),
        ("https://github.com/o/r/issues/1", "not the address of a run"),
    ],
)
def test_other_addresses_are_refused(project, address, message):
    done = project.whyred("diagnose", "--json", "--from", address)
    assert done.returncode == 2 and message in json.loads(done.stdout)["error"]
