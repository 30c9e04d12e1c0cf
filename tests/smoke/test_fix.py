"""One real run of `whyred diagnose --fix`."""

from patches import added


def test_a_patch_that_was_never_stopped(project):
    project.plant("mock.patch('state.seen', [1]).start()", imports="from unittest import mock")
    assert added(project.diagnose("--fix"))[-1] == "request.addfinalizer(patcher.stop)"
