"""A file that cannot be put back must not lose its original."""

import errno
import shutil
from pathlib import Path

from whyred.probe.journal import Journal
from whyred.trials.workspace import Workspace


def test_the_original_outlasts_later_trials_and_later_runs(tmp_path, monkeypatch):
    (file := tmp_path / "data.txt").write_text("mine")
    copy = shutil.copyfile

    def refuse(source, target):
        if Path(target) == file:
            raise OSError(errno.EBUSY, "it is busy")
        return copy(source, target)

    def trial(text):
        Journal(str(workspace.journal.log)).note(str(file))
        file.write_text(text)
        workspace.rewind(0)

    workspace = Workspace(tmp_path)
    workspace.open(0, print)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfile", refuse)
        trial("the first trial's")
    trial("the second trial's")
    note = workspace.close()[0]
    (later := Workspace(tmp_path)).open(0, print)
    later.close()
    assert "could not undo" in note and "it is busy" in note
    assert Path(note.partition("the original is ")[2].removesuffix(".")).read_text() == "mine"
