"""Which Python runs the tests."""

import sys

from whyred.trials.interpreter import find_python


def test_which_python(tmp_path, monkeypatch):
    def make(folder):
        (python := tmp_path / folder / "bin/python").parent.mkdir(parents=True)
        python.symlink_to(sys.executable)
        return python

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("PATH", str((on_path := make("system")).parent))
    assert find_python(None, tmp_path) == on_path
    own = make(".venv")
    assert find_python(None, tmp_path) == own
    monkeypatch.setenv("VIRTUAL_ENV", str((active := make("active")).parent.parent))
    assert find_python(None, tmp_path) == active
    assert find_python("system", tmp_path) == on_path
