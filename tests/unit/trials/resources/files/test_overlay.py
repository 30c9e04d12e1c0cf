"""When an overlay is used."""

import os
import sys
from pathlib import Path

import pytest

from whyred.trials.model.suite import Setup
from whyred.trials.resources.files import overlay
from whyred.trials.workspace import Workspace


@pytest.mark.skipif(sys.platform != "linux", reason="overlays are for Linux")
def test_a_user_namespace_is_not_used_over_files_of_another_group(project, monkeypatch):
    workspace, setup = Workspace(project.path), Setup(project.path, Path(sys.executable))
    monkeypatch.setattr(overlay, "_roots", lambda *_: [str(project.path)])
    monkeypatch.setenv("HOME", str(project.home))
    assert overlay.overlay_spec(workspace, setup, 1 << 20)
    monkeypatch.setattr(os, "geteuid", lambda: 12345)
    assert not overlay.overlay_spec(workspace, setup, 1 << 20)
    workspace.close()


@pytest.mark.skipif(sys.platform != "linux", reason="overlays are for Linux")
@pytest.mark.parametrize(("mounted", "is_used"), [("data", False), ("", True)])
def test_no_overlay_is_used_over_a_volume_in_the_checkout(project, monkeypatch, mounted, is_used):
    project.write({"data/orders.csv": ""})
    monkeypatch.setattr(overlay, "_mounts", lambda: ["/", str(project.path / mounted)])
    monkeypatch.setattr(overlay, "_has_foreign_files", lambda *_: False)
    workspace, setup = Workspace(project.path), Setup(project.path, Path(sys.executable))
    assert bool(overlay.overlay_spec(workspace, setup, 1 << 20)) == is_used
    workspace.close()
