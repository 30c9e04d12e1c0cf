"""Output in an encoding that lacks some of the characters in a test's name or error."""

import pytest

ERROR = "ValueError: \N{CHECK MARK}"


@pytest.fixture(params=["cp1252", "cp1252:surrogateescape"])
def narrow(request, repository):
    repository.project.environment["PYTHONIOENCODING"] = request.param
    return repository


def test_run_escapes_what_the_output_cannot_hold(narrow):
    narrow.commit(test_a="def test_a(): raise ValueError(chr(0x2713))")
    done = narrow.project.whyred("run", "--", "--no-header")
    assert done.returncode == 1, done.stderr
    assert r"ValueError: \u2713" in done.stdout.partition("whyred: 1 failed")[2]


def test_the_commands_of_the_history_escape_it_and_json_keeps_it(narrow):
    narrow.report("--job", "\N{CHECK MARK}", test_a=ERROR)
    for command in (["triage"], ["triage", "--markdown", "-"], ["history", "test_a"]):
        assert r"\u2713" in narrow.whyred(*command).stdout
    assert narrow.json("triage")["failures"][0]["error"] == ERROR
