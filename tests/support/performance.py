"""Run `whyred profile` and `whyred split`, and check what must hold for every run."""

import json
import re
import textwrap

TEST = "test_it.py::test_it"
NOTE = "def note(*values):\n    print('CASE', *values)\n"


def split(project, source, *flags, test=TEST):
    if source:
        project.write(notes=NOTE, test_it=source)
    before = project.files()
    done = project.whyred("split", "--json", test, *flags)
    assert done.returncode in (0, 1), done.stderr
    answer = json.loads(done.stdout)
    assert done.returncode == bool(answer["refusal"])
    assert (project.files() == before) == (done.returncode or "--apply" not in flags)
    return answer


def noted(project, *arguments):
    done = project.pytest("-qs", *arguments)
    assert done.returncode == 0, done.stdout
    return sorted(re.findall(r"CASE (.*)", done.stdout))


def applied(project, source, test=TEST):
    """The cases' names, and the new text. What the tests note must stay the same."""
    project.write(notes=NOTE, test_it=source)
    before = noted(project)
    answer = split(project, None, "--apply", test=test)
    assert answer["refusal"] is None
    assert before and noted(project, "-Werror::pytest.PytestRemovedIn10Warning") == before
    assert len(noted(project, answer["cases"][-1])) < len(before)
    text = (project.path / "test_it.py").read_text()
    assert "whyred" not in text
    return [case.rpartition("::")[2] for case in answer["cases"]], text


def as_test(body, top=""):
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return f"import itertools\nfrom notes import note\n{top}\n\ndef test_it():\n{body}\n"


def profile(project, *arguments):
    before = project.files()
    done = project.whyred("profile", "--json", *arguments)
    assert done.returncode == 0, done.stderr
    assert project.files() == before
    return json.loads(done.stdout)
