"""Call `whyred run`, and read what it wrote."""

import json
from xml.etree import ElementTree

XDIST = ["-pxdist.plugin"]
FLAKY = "import os\ndef test_flaky(): assert os.path.exists('tried') or os.mkdir('tried')"
SET_STATUS = "def pytest_sessionfinish(session): session.exitstatus = {}"
CRASH = "import os\ndef test_crash(): os.abort()"


def passing(count):
    return f"import pytest\n@pytest.mark.parametrize('n', range({count}))\ndef test_ok(n): pass\n"


def run(project, *arguments, plugins=()):
    cut = arguments.index("--") if "--" in arguments else len(arguments)
    loaded = [f"-p{name}" for name in plugins]
    done = project.whyred("run", "--json", *arguments[:cut], "--", *loaded, *arguments[cut + 1 :])
    assert done.returncode in (0, 1), done.stderr
    answer = json.loads(done.stdout) | {"output": done.stderr}
    assert done.returncode == answer["blocks"]
    return answer


def outcomes(answer):
    return {each["test"].partition("::")[2]: each["outcome"] for each in answer["tests"]}


def cases(project, name=".whyred/junit.xml"):
    found = list(ElementTree.parse(project.path / name).iter("testcase"))
    assert len({(case.get("classname"), case.get("name")) for case in found}) == len(found)
    return {case.get("name"): case for case in found}


def label(case):
    return next((f"{e.tag} {e.get('type')}" for e in case if e.tag != "properties"), "passed")
