"""The record of a `whyred run`, after other tools have rewritten it."""

import json

import pytest
from projects import SUPPORT
from report_files import sessions_of


@pytest.mark.parametrize("layout", [{"separators": (",", ":")}, {"indent": 2}], ids=str)
def test_a_record_with_sorted_keys_reads_the_same(tmp_path, layout):
    data = (SUPPORT / "samples/run.json").read_bytes()
    rewritten = json.dumps(json.loads(data), sort_keys=True, **layout).encode()
    assert sessions_of(tmp_path, rewritten) == sessions_of(tmp_path, data)
