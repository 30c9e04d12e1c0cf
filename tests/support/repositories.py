"""A git repository whose CI reports to a history, and a real PostgreSQL."""

import glob
import json
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path
from xml.sax.saxutils import quoteattr

import psycopg
import pytest
from forking import run_forked

FLAKE = "TimeoutError: no reply"


def junit(**tests):
    """pytest's XML. Each test's value is its error, or None if it passes."""
    cases = "".join(
        f'<testcase classname="test_a" name="{name}" time="1.5">'
        + (f"<failure message={quoteattr(error)}/>" if error else "")
        + "</testcase>"
        for name, error in tests.items()
    )
    return f'<testsuites><testsuite name="pytest">{cases}</testsuite></testsuites>'


class Repository:
    def __init__(self, project):
        self.project, self.path = project, project.path
        project.environment |= {
            f"GIT_{who}_{what}": value
            for who in ("AUTHOR", "COMMITTER")
            for what, value in (("NAME", "CI"), ("EMAIL", "ci@example.invalid"))
        }
        project.write({".gitignore": "__pycache__\n*.xml\n*.log\n*.jsonl\n"})
        self.git("init", "-b", "main")
        self.first = self.commit()

    def git(self, *arguments):
        done = self.project.run("git", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, files=(), **modules):
        name = uuid.uuid4().hex
        self.project.write(files or ({} if modules else {f"{name}.txt": name}), **modules)
        self.git("add", "-A")
        self.git("commit", "-m", name)
        return self.git("rev-parse", "HEAD")

    def whyred(self, *arguments):
        done = run_forked(self.project, *arguments)
        assert done.returncode != 3, done.stderr
        return done

    def json(self, *arguments):
        done = self.whyred(*arguments, "--json")
        assert done.stdout and "hint" not in json.loads(done.stdout), done.stderr
        return json.loads(done.stdout)

    def report(self, *flags, **tests):
        (self.path / "junit.xml").write_text(junit(**tests))
        assert self.whyred("ingest", "junit.xml", *flags).returncode == 0

    def flake(self, test="test_x"):
        commit = self.commit()
        self.report(**{test: FLAKE})
        self.report("--attempt", "2", **{test: None})
        return commit

    def classes(self, *arguments):
        done = self.whyred("triage", "--json", *arguments)
        assert done.stdout, done.stderr
        self.answer = json.loads(done.stdout)
        assert done.returncode == self.answer["blocks"]
        return [failure["class"] for failure in self.answer["failures"]]


@pytest.fixture
def repository(project):
    return Repository(project)


@pytest.fixture(scope="session")
def postgres():
    """Its address without a database. It listens only on a socket in a folder of its own."""
    places = [
        os.environ["PATH"],
        *glob.glob("/usr/lib/postgresql/*/bin"),
        f"{sys.prefix}/services/postgres/bin",
    ]
    initdb = shutil.which("initdb", path=os.pathsep.join(places))
    assert initdb, "PostgreSQL is not installed: use `make test-services`"
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "--username=ci", "--auth=trust", "--encoding=UTF8", "--locale=C", "--no-sync")
        rules = Path(folder, "data", "pg_hba.conf")  # This one role needs a password.
        rules.write_text(f"local all guarded scram-sha-256\n{rules.read_text()}")
        options = f"-k {folder} -c listen_addresses='' -c fsync=off"
        run("pg_ctl", "start", "--wait", "-l", f"{folder}/log", "-o", options)
        try:
            yield f"postgresql://ci@/{{}}?host={folder}"
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def db(request, project):
    """The address of an empty store of each kind, which the project's commands then use."""
    address = str(project.top / "a history.db")
    if request.param == "postgres":
        template, name = request.getfixturevalue("postgres"), f"db_{uuid.uuid4().hex}"
        with psycopg.connect(template.format("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        address = template.format(name)
    project.environment["WHYRED_DB"] = address
    return address
