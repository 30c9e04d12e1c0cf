"""Finding the forge and the repository."""

from dataclasses import replace

import pytest

from whyred.core.errors import UsageError
from whyred.forge.connect import PROVIDERS, find_address


@pytest.mark.parametrize(
    ("remote", "flags", "expected"),
    [
        ("git@github.com:o/r.git", (None, None), ("github", "https://api.github.com", "o/r")),
        ("https://u:p@github.com/o/r/", (None, None), ("github", "https://api.github.com", "o/r")),
        ("ssh://git@h:22/o/r", ("gitea", "https://h/"), ("gitea", "https://h/api/v1", "o/r")),
        ("https://h/o/r", (None, None), None),
        ("https://h/o/r", (None, "https://h"), None),
        ("git@github.com:o/r", ("gitea", None), None),
        ("https://h/o/r", (None, "https://u:p@h"), None),
    ],
)
def test_the_address(repository, monkeypatch, remote, flags, expected):
    for name in ("GITHUB_REPOSITORY", "GITHUB_API_URL"):
        monkeypatch.delenv(name, raising=False)
    repository.git("remote", "add", "origin", remote)
    try:
        found = find_address(repository.path, *flags, None)
    except UsageError:
        assert expected is None
    else:
        assert (found.kind, found.url, found.repository) == expected


def test_only_a_forge_that_has_subgroups_takes_them(repository, monkeypatch):
    for name in ("GITHUB_REPOSITORY", "GITHUB_API_URL"):
        monkeypatch.delenv(name, raising=False)
    nested = replace(PROVIDERS["gitea"], api_endings=("/api/v4",), api_path="", name_parts=None)
    monkeypatch.setitem(PROVIDERS, "nested", nested)
    repository.git("remote", "add", "origin", "ssh://git@h:22/a/b/c.git")
    assert find_address(repository.path, None, "https://h/api/v4", None).repository == "a/b/c"
    assert find_address(repository.path, None, "https://h/a/api/v1", None).repository == "b/c"
    for kind, name in (("gitea", "a/b/c"), ("nested", "a/../c"), ("nested", "c")):
        with pytest.raises(UsageError, match="which repository"):
            find_address(repository.path, kind, "https://h", name)
