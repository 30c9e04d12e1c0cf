"""The `Resource` protocol. To cover a new one, add a class here and name it in `SUBJECTS`.

This process stands in for a trial's, and uses the probe's own code to announce its changes.
"""

import marshal
import os
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from types import SimpleNamespace

import pytest

from whyred.probe.journal import Journal
from whyred.probe.questions import ask
from whyred.trials.budget import Budget
from whyred.trials.model.suite import Setup
from whyred.trials.resources.files.resource import Files
from whyred.trials.resources.lock import SharedLock
from whyred.trials.resources.protocol import Access, Resources
from whyred.trials.resources.servers.copies import ServerCopies
from whyred.trials.resources.servers.guard import ServerGuard
from whyred.trials.workspace import Workspace

USERS = "the user's"


class Subject:
    """A resource with one value in it, which a trial can try to `write`."""

    def __init__(self, workspace):
        self.path = workspace.project / "value"
        self.path.write_text(USERS)
        self.resource = self.make(workspace)

    def read(self):
        return self.path.read_text()

    @contextmanager
    def trial(self, version=0, *, is_altered=False, pauses=False):
        lock = SharedLock()
        lock.is_for_all = self.resource.needs_turns
        with lock.lease(()) as lease:
            access = Access(lease, threading.Event(), is_altered)
            with self.resource.lend(access, version):
                access.process = SimpleNamespace(
                    pid=os.getpid(), events=SimpleQueue(), reached_outside=False
                )
                try:
                    yield access
                finally:
                    self.resource.poll(access, is_last=not pauses)
                    access.has_ended = not pauses


class JournalledFile(Subject):
    def make(self, workspace):
        return Files(Setup(workspace.project, Path(sys.executable), mount=False), workspace)

    def write(self, value):
        Journal(self.resource.probe_spec()["journal"]).note_open(str(self.path), os.O_WRONLY)
        self.path.write_text(value)


class GuardedServer(Subject):
    """A file plays the server's contents. The guard is only asked, so nothing is connected to."""

    reset = None

    def make(self, workspace):
        setup = Setup(workspace.project, Path(sys.executable), reset=self.reset)
        return ServerGuard(setup, Budget(600), ServerCopies(setup, workspace.folder / "copies"))

    def write(self, value):
        if ask(self.resource.probe_spec()["contact"], os.getpid(), "unseen", "psql") == "allow":
            self.path.write_text(value)


class ResetServer(GuardedServer):
    reset = f'printf %s "{USERS}" > value'


SUBJECTS = [JournalledFile, GuardedServer, ResetServer]
RESTORING = [JournalledFile, ResetServer]  # These can take back what a trial did.
VERSIONED = [JournalledFile]  # These can keep a paused trial's changes.


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.open(float("inf"), print)
    yield workspace
    workspace.close()


@pytest.fixture
def subject(kind, workspace):
    subject = kind(workspace)
    yield subject
    subject.resource.release()


@pytest.mark.parametrize("kind", SUBJECTS)
class TestEveryResource:
    def test_its_settings_can_be_sent_to_a_probe(self, subject):
        spec = subject.resource.probe_spec()
        assert spec and marshal.loads(marshal.dumps(spec)) == spec

    def test_a_plain_trial_can_use_it_also_after_a_release(self, subject):
        for value in ("first", "second"):
            with subject.trial():
                subject.write(value)
                assert subject.read() == value
            subject.resource.release()

    def test_no_change_by_an_altered_trial_reaches_the_next(self, subject):
        with subject.trial(is_altered=True):
            subject.write("altered")
        with subject.trial():
            assert subject.read() == USERS

    def test_a_pause_without_changes_makes_no_new_version(self, subject):
        with subject.trial(pauses=True) as access:
            pass
        assert subject.resource.snapshot(access, 0) == 0

    def test_trials_that_change_the_real_thing_hold_the_lock(self, subject):
        with subject.trial() as access:
            subject.write("changed")
            assert access.lease.held


@pytest.mark.parametrize("kind", RESTORING)
def test_the_next_trial_starts_clean_even_after_an_interrupt(subject):
    with pytest.raises(KeyboardInterrupt), subject.trial():
        subject.write("changed")
        raise KeyboardInterrupt
    with subject.trial():
        assert subject.read() == USERS


@pytest.mark.parametrize("kind", VERSIONED)
@pytest.mark.parametrize("ending", ["a trial from the start", "a release"])
def test_forks_start_from_the_snapshot_until_it_is_discarded(subject, ending):
    with subject.trial(pauses=True) as access:
        subject.write("paused")
    version = subject.resource.snapshot(access, 0)
    for _ in range(2):
        with subject.trial(version):
            assert subject.read() == "paused"
            subject.write("forked")
    if ending == "a release":
        subject.resource.release()
        assert subject.read() == USERS
    with subject.trial():
        assert subject.read() == USERS


@pytest.mark.parametrize("kind", [JournalledFile])
def test_files_are_released_even_if_another_resource_fails(subject):
    with subject.trial(pauses=True):
        subject.write("paused")
    broken = SimpleNamespace(release=lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        Resources(subject.resource, broken).release()
    assert subject.read() == USERS
