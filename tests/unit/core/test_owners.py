import pytest

from whyred.core.owners import owners_of

GITHUB = """* @all

# The last rule wins.
/api/tests/ @o/api me@example.invalid # not @them
/api/tests/test_free.py
[oops
"""
GITEA = """.*\\\\.py @python
!web/.* @o/api @python # not @them
(oops @nobody
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("folder", "text", "test", "owners"),
    [
        (".github", GITHUB, "api/tests/test_a.py::test", ["@o/api", "me@example.invalid"]),
        ("docs", GITHUB, "api/tests/test_free.py::test", []),
        (".", GITHUB, "web/test_a.py::test", ["@all"]),
        (".gitea", GITEA, "api/test_a.py::test", ["@python", "@o/api"]),
        (".gitea", GITEA, "web/test_a.py::test", ["@python"]),
    ],
)
def test_each_forges_rules(tmp_path, encoding, folder, text, test, owners):
    (tmp_path / folder).mkdir(exist_ok=True)
    (tmp_path / folder / "CODEOWNERS").write_text(text, encoding, newline="\r\n")
    assert owners_of(test, tmp_path) == owners
