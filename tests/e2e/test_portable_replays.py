"""A replay that is copied from a comment or a page runs in another clone."""

import os
import sys

import pytest
from projects import VICTIM

from whyred.diagnosis.document import decode_diagnosis
from whyred.diagnosis.render.comment import as_lines

VICTIMS = {
    "python -m pytest": "assert not state.seen",
    "whyred replay": "import random; assert random.random() > 0.4",
}


@pytest.mark.parametrize("program", VICTIMS)
def test_in_another_clone_with_another_python(repository, program):
    project = repository.project.plant(victim=VICTIMS[program])
    (folder := project.path / "back end").mkdir()
    for path in [*project.path.glob("*.py"), project.path / "pytest.ini"]:
        path.rename(folder / path.name)
    repository.commit()
    path, project.environment["PATH"] = project.environment["PATH"], os.defpath
    arguments = [f"--rootdir={folder}"] * (program == "whyred replay")
    answer = project.diagnose("--quick", "--", *arguments, cwd=folder)
    assert sys.executable in answer["replay"]

    command = answer["portable_replay"]["command"]
    assert command.startswith(f"cd 'back end' && {program}")
    assert command in as_lines(decode_diagnosis(answer))[-1]
    assert not any(each in command for each in (sys.prefix, str(project.top), ".whyred"))
    repository.git("clone", ".", str(clone := project.top / "clone"))
    project.path.rename(project.top / "gone")
    project.environment["PATH"] = path
    assert f"FAILED {VICTIM}" in project.run("sh", "-c", command, cwd=clone).stdout


@pytest.mark.parametrize("text", ['{"format":1,"order":["a.py::t', '{"format":1,"order":[]}'])
def test_a_cut_or_empty_replay_is_refused(project, text):
    done = project.whyred("replay", text)
    assert done.returncode == 2 and "copy the whole command" in done.stderr
