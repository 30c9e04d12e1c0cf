"""Feed logs and reports to the readers, with or without a prefix on each line."""

import io
from datetime import datetime, timedelta
from pathlib import Path
from uuid import NAMESPACE_OID, uuid5

from whyred.reports import read_report, sources
from whyred.reports.console import Log, read_console
from whyred.reports.naming import Namer

SHOP = [
    "shop/test_a.py::test_first",
    "shop/test_a.py::test_odd[a - b]",
    "shop/test_a.py::test_odd[x] PASSED y]",
    "shop/test_a.py::test_odd[\\xe9::[]",
    "shop/test_b.py::TestB::test_near",
    "shop/test_b.py::TestB::test_victim",
    "shop/test_b.py::test_last",
]


VICTIM = SHOP[5]
STAMP = "2025-01-02T03:04:05.6789012Z"


def clock(n):
    """Return the time of line `n`. It passes the end of a year while the session runs."""
    return datetime(2025, 12, 31, 23, 59, 55) + timedelta(seconds=0.7 * n)


FIXED = [
    *("[py312] ", "[pod/tests-abc12/main] ", 'Step #2 - "test": ', "[CI/test]   | ", "1: "),
    *(
        "> ",
        "> > ",
        "    ",
        "\t",
        "\n",
        "# ",
        "| ",
        "web|",
        "==> ",
        "unit ",
        "E ",
        "tëst (3.12) ▶ ",
    ),
    *("[03:04:05] :\t [Step 2/3] ", f"{STAMP} 01O ", f"test (3.12, ubuntu)\tRun tests\t{STAMP} "),
    *("\x1b_bk;t=1735787045678\x07", "\x1b[36mweb-1  | \x1b[0m", "ci.example.org ", "out="),
]


PREFIXES = {repr(text): lambda n, text=text: text for text in FIXED} | {
    "ISO time": lambda n: f"{clock(n).isoformat()}Z ",
    "logging's time": lambda n: f"{clock(n):%F %T},{n * 7 % 3:03} ",
    "time and two spaces": lambda n: f"{clock(n):%T}  ",
    "named days": lambda n: f"{clock(n):%a, %d %b %Y %T} GMT ",
    "syslog": lambda n: f"{clock(n):%b %e %I:%M:%S %p} host pytest[41]: ",
    "counter": lambda n: f"{n}:",
    "counter on the right": lambda n: f"{n:6}\t",
    "counter on the left": lambda n: f"{n:<4}",
    "padded seconds": lambda n: f"[{n * 0.9:8.3f}] ",
    "time since the last line": lambda n: f"+{int(n % 5 == 4)}ms ",
    "docker build": lambda n: f"#12 {n * 0.77:.4g} ",
    "growing column": lambda n: f"web-1{' ' * (1 + n // 9)}| ",
    "level": lambda n: f"[{'INFO' if n % 3 else 'ERROR':5}] ",
    "hash": lambda n: f"{uuid5(NAMESPACE_OID, str(n))} | ",
    "nested": lambda n: f"{clock(n).isoformat()}Z [py312] web-1  | {n}: ",
}


def prefixed(lines, prefix):
    """Add a prefix to each line. As many services do, drop its last space on a blank line."""
    at = PREFIXES.get(prefix, lambda n: prefix)
    return [(at(n) + line).rstrip() for n, line in enumerate(lines)]


def read(lines):
    return read_console(Log("\n".join(lines)))


def ingested(lines):
    return contents_of("\n".join(lines).encode(), "log", Path(__file__).parent)


def sessions_of(folder: Path, data: bytes):
    (folder / "file").write_bytes(data)
    return read_report(folder / "file").sessions


def contents_of(data, name, project):
    """Read the bytes as `ingest` reads a file of that name."""
    source = sources.InputFile(name, lambda: io.BytesIO(data), len(data))
    return sources.read_contents(source, Namer(project), ())


def entries(contents):
    return [entry for batch in contents.unpacked() for entry in batch]


def statuses(contents):
    ranked = sorted(entries(contents), key=lambda entry: entry.status)
    return {entry.test: entry.status for entry in ranked}
