"""The job that runs the bot's experiments. tests/services/test_bot_loop.py runs it with the bot."""

import json

from projects import CULPRIT, VICTIM
from servers import served


def test_it_refuses_to_run_tests_beside_the_bots_token(project):
    project.environment["WHYRED_TOKEN"] = "not-for-tests"
    done = project.whyred("investigate")
    assert done.returncode == 2 and "WHYRED_TOKEN is set" in done.stderr


def test_a_folder_of_reports_from_a_subproject_goes_to_the_server(repository):
    project = repository.project.plant()
    (folder := project.path / "backend").mkdir()
    for path in [*project.path.glob("*.py"), project.path / "pytest.ini"]:
        path.rename(folder / path.name)
    repository.commit()
    for name in ("one", "two"):
        project.run(project.python, "-m", "pytest", f"--junitxml=../out/{name}.xml", cwd=folder)
    project.write({"out/other.json": "{}"})
    project.environment["WHYRED_UPLOAD_TOKEN"] = "u" * 16
    with served(project) as server:
        done = project.run(
            *project.command("investigate", "out", "--json"), "--server", str(server.base_url)
        )
    (found,) = json.loads(done.stdout)["diagnoses"]
    assert (found["test"], found["culprits"]) == (VICTIM, [CULPRIT])
    assert found["portable_replay"]["command"].startswith("cd backend && python -m pytest")
    assert [each["cause"] for each in repository.json("history", VICTIM)["diagnoses"]] == [
        "polluted"
    ]
    assert "holds no report" in project.whyred("investigate", "nowhere/*.xml").stderr
