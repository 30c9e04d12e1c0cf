"""Writing a verified patch to the user's files."""

import pytest

from whyred.core.code.patching import apply_fix, make_fix
from whyred.core.errors import UsageError


def test_apply_refuses_a_file_that_has_changed(tmp_path):

    (tmp_path / "a.py").write_text("a")
    (tmp_path / "b.py").write_text("edited")
    fix = make_fix(
        str(tmp_path), {"a.py": b"a", "b.py": b"b"}, {"a.py": b"A", "b.py": b"B"}, verified=True
    )
    with pytest.raises(UsageError, match=r"b\.py has changed"):
        apply_fix(fix)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "a.py": "a",
        "b.py": "edited",
    }
