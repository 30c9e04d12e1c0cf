"""The manual's commands run. The quick checks of the manual are in tests/unit/test_manual.py."""

import re
import shutil

import pytest
from manual import PAGES, commands
from projects import TOP
from repositories import FLAKE, junit
from servers import served

# These need a forge or a cluster, or never end. Other tests run them.
ELSEWHERE = re.compile(r"whyred (sync|serve|bot)|--scheduler")
NOT_OURS = re.compile(r"make |pip |dask |^curl |^export ")
GRID = "def test_y(): pass\ndef test_grid():\n    for n in range(3):\n        assert n < 3\n"


@pytest.mark.timeout(900)
@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_run(repository, page):
    project = repository.project
    shutil.copytree(TOP / "examples/shop", project.path, dirs_exist_ok=True)
    project.write({"tests/test_x.py": GRID, "tests/test_a.py": "def test_b(): pass"})
    project.write({"whyred.toml": "budget = '25s'", "flaky.json": '{"format": 1, "findings": []}'})
    project.environment |= {"PYTEST_PLUGINS": "xdist.plugin,pytest_cov.plugin"}
    project.environment |= {"GITHUB_STEP_SUMMARY": "summary.md", "WHYRED_UPLOAD_TOKEN": "u" * 16}
    repository.commit()
    repository.report(test_total=FLAKE)
    project.write({"junit.xml": junit(test_total=None)})
    project.whyred("run", "--record", "run.json")
    with served(project) as server:
        for line in commands(page):
            if not (ELSEWHERE.search(line) or NOT_OURS.search(line)):
                line = re.sub(r"https://\S+", str(server.base_url), line)
                line = line.replace(" TEST ", " tests/test_receipts.py::test_receipt_total ")
                done = project.run("sh", "-c", line)
                assert done.returncode in (0, 1) and done.stdout, (line, done.stderr)


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("dia", "diagnose"), ("diagnose --qu", "--quick"), ("store ex", "export"),
     ("run --slow sk", "skip"), ("diagnose --from c", "default"), ("split t", "default")],
)  # fmt: skip
def test_bash_completes(project, typed, offered):
    """Bash completes a path itself, once told to use its default."""
    (line,) = re.findall(r"`(eval .*bash_source.*)`", PAGES["reference"].read_text())
    words = f"COMP_WORDS=(whyred {typed}) COMP_CWORD={len(typed.split())}"
    script = (
        f"{line}; compopt() {{ echo $2; }}; {words}; _whyred_completion whyred; echo $COMPREPLY"
    )
    assert project.run("bash", "-c", script).stdout.split() == [offered]
