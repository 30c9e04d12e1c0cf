"""The manual's commands run, its settings are read, and its links lead somewhere."""

import re
import shlex
import shutil

import pytest
from projects import TOP
from repositories import FLAKE, junit
from servers import served

from whyred.ci.quarantine.file import read_quarantine
from whyred.core.settings import read_settings
from whyred.frontends.cli import whyred

PAGES = {path.stem: path for path in (TOP / "README.md", *sorted(TOP.glob("docs/*.md")))}
# These need a forge or a cluster, which other tests have. Here their arguments are only checked.
ELSEWHERE = re.compile(r"whyred (sync|serve)|--scheduler")
NOT_OURS = re.compile(r"make |pip |dask |^export ")
GRID = "def test_y(): pass\ndef test_grid():\n    for n in range(3):\n        assert n < 3\n"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def commands(page):
    return [line for each in blocks(page, "sh") for line in each.replace("&&\n", "&&").splitlines()]


def check_arguments(line):
    words, command = shlex.split(line[line.index("whyred ") :], comments=True)[1:], whyred
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    assert command is not whyred, line
    known = {name for each in command.params for name in each.opts}
    ours = words[: words.index("--")] if "--" in words else words
    assert {word for word in ours if word.startswith("--")} <= known, line


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_run(repository, page):
    project = repository.project
    shutil.copytree(TOP / "examples/shop", project.path, dirs_exist_ok=True)
    project.write({"tests/test_x.py": GRID, "tests/test_a.py": "def test_b(): pass"})
    project.write({"whyred.toml": "budget = '25s'", "flaky.json": '{"format": 1, "findings": []}'})
    project.environment |= {"PYTEST_PLUGINS": "xdist.plugin,pytest_cov.plugin"}
    project.environment |= {"GITHUB_STEP_SUMMARY": "summary.md", "WHYRED_UPLOAD_TOKEN": "u" * 16}
    if page == "running":  # It asks about the last run's failure.
        project.write({"tests/test_red.py": "def test_red(): assert False"})
    repository.commit()
    repository.report(test_total=FLAKE)
    project.write({"junit.xml": junit(test_total=None)})
    project.whyred("run", "--record", "run.json")
    with served(project) as server:
        for line in commands(page):
            if ELSEWHERE.search(line):
                check_arguments(line)
            elif not NOT_OURS.search(line):
                line = re.sub(r"https://\S+", str(server.base_url), line)
                line = line.replace(" TEST ", " tests/test_receipts.py::test_receipt_total ")
                done = project.run("sh", "-c", line)
                assert done.returncode in (0, 1) and done.stdout, (line, done.stderr)


@pytest.mark.parametrize("page", PAGES)
def test_inline_commands_settings_and_links(page, tmp_path):
    text = PAGES[page].read_text()
    for line in re.findall(r"`(whyred [a-z][^`]*)`", text):
        check_arguments(re.sub(r"[][]", "", line))
    for block in blocks(page, "toml"):
        (path := tmp_path / "pyproject.toml").write_text(block)
        assert read_quarantine(path) if "[[test]]" in block else read_settings(tmp_path)
    for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[page].parent / name if name else PAGES[page]
        assert target.exists(), name
        titles = re.findall(r"^#+ (.*)", target.read_text() if anchor else "", re.M)
        slugs = {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles}
        assert not anchor or anchor in slugs, (name, anchor)


def test_every_flag_is_in_the_manual():
    text, waiting = "".join(path.read_text() for path in PAGES.values()), [whyred]
    for command in waiting:
        waiting += getattr(command, "commands", {}).values()
    flags = {each.opts[0] for command in waiting[1:] for each in command.params}
    assert not {flag for flag in flags if flag.startswith("--") and flag not in text}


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
