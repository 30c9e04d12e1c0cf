"""Every reader gives the same result for a file, whatever encoding it was saved in."""

import pytest
from report_files import contents_of, entries

from whyred.ci.quarantine.file import edit_quarantine
from whyred.core.errors import UsageError
from whyred.core.files import read_document, read_text
from whyred.core.settings import read_settings
from whyred.reports import read_report

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
MESSAGE = "café costs 3 €"
LOG = f"FAILED a.py::test_a - OSError: {MESSAGE}\r\n"
XML = """<?xml version="1.0" encoding="{}"?>\r
<testsuite name="pytest"><testcase classname="a" name="test_a">\r
<failure message="OSError: {}"/></testcase></testsuite>"""


def diagnosed(path):
    return read_report(path).main.failures[0].failure.message


def ingested(path):
    return entries(contents_of(path.read_bytes(), "report", path.parent))[0].signatures[0].message


READERS = {
    "log": (LOG, diagnosed),
    "ingested log": (LOG, ingested),
    "xml": (XML.format("utf-8", MESSAGE), diagnosed),
    "ingested xml": (XML.format("utf-8", MESSAGE), ingested),
    "json": (f'["{MESSAGE}"]\r\n', lambda path: read_document(path, list[str], "a list", "")[0]),
    "settings": (f'reset = "{MESSAGE}"\r\n', lambda path: read_settings(path.parent).reset),
}


@pytest.fixture
def path(tmp_path):
    (tmp_path / ".git").mkdir()
    return tmp_path / "whyred.toml"  # Only the reader of settings minds the name.


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("reader", READERS)
def test_the_encoding_changes_nothing(path, reader, encoding):
    text, read = READERS[reader]
    path.write_bytes(text.encode(encoding))
    if encoding == "cp1252" and reader in ("json", "settings"):  # We could guess it wrong.
        with pytest.raises(UsageError, match="utf-8"):
            read(path)
    else:
        assert read(path) == MESSAGE


def test_a_quarantine_file_in_a_code_page_is_not_rewritten(path):
    path.write_bytes(before := "# Причина\n".encode("cp1251"))
    with pytest.raises(UsageError):
        edit_quarantine(path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("read", [diagnosed, ingested])
@pytest.mark.parametrize(
    ("declared", "encoding", "message"),
    [
        ("Shift_JIS", "shift_jis", "在庫がない"),
        ("windows-1251", "cp1251", "нет товара"),
        ("windows-1251", "utf-8", "нет товара"),
        ("no-such-codec", "cp1252", MESSAGE),
        ("idna", "cp1252", MESSAGE),
        ("base64", "cp1252", MESSAGE),
    ],
)
def test_a_declared_encoding_counts_only_if_it_fits(path, read, declared, encoding, message):
    path.write_bytes(XML.format(declared, message).encode(encoding))
    assert read(path) == message


def test_one_log_may_mix_utf8_and_windows_1252(path):
    path.write_bytes("Prüfung\n".encode() + LOG.encode("cp1252"))
    assert diagnosed(path) == MESSAGE


@pytest.mark.parametrize("encoding", ENCODINGS[:-1])
def test_a_unicode_file_can_be_written_back_as_it_was(path, encoding):
    path.write_bytes(LOG.encode(encoding))
    text, found = read_text(path)
    assert text.encode(found) == path.read_bytes()


@pytest.mark.parametrize("start", [b"\x7fELF\2\1\1\0", b"\0\0\0\0", b"\x89PNG\r\n\x1a\n"])
def test_a_binary_file_is_refused(path, start):
    path.write_bytes(start + bytes(64))
    with pytest.raises(UsageError, match="is binary"):
        read_report(path)
