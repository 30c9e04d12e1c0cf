"""Hunt in a Django and a SQLAlchemy package's own suites, on PostgreSQL.

Usage: python benchmarks/hunting_databases.py URL [NAME...], where the URL's role is a superuser.
"""

import json
import shutil
import subprocess
import sys
from dataclasses import dataclass
from urllib.parse import urlsplit

from measure import measure
from run import WHYRED
from subjects import Package

BUDGET, DATABASE = 300, "benchmark_of_whyred"
URL = urlsplit(sys.argv[1])
LOGIN = {"USER": URL.username, "PASSWORD": URL.password or ""}
VARIABLES = {f"POSTGRES_{name}": value for name, value in LOGIN.items()}
VARIABLES |= {f"SQLALCHEMY_UTILS_TEST_POSTGRESQL_{name}": value for name, value in LOGIN.items()}
VARIABLES |= {
    "POSTGRES_HOST": URL.hostname,
    "POSTGRES_PORT": str(URL.port),
    "PGPORT": str(URL.port),
}
VARIABLES |= {"POSTGRES_DB": DATABASE, "SQLALCHEMY_UTILS_TEST_DB": DATABASE}


@dataclass
class Suite(Package):
    arguments: tuple[str, ...] = ()

    @property
    def environment(self) -> dict[str, str]:
        return super().environment | VARIABLES

    def collect(self, *paths: str) -> list[str]:
        return []


SUITES = [
    Suite(
        "django-model-utils",
        "",
        "5.0.0",
        ("django==5.2.20", "psycopg2-binary", "time-machine"),
        arguments=("--runner", "django", "--", "--settings", "tests.settings"),
    ),
    Suite(
        "sqlalchemy-utils",
        "",
        "0.43.0",
        (
            "sqlalchemy<2.1",
            "psycopg2-binary",
            "psycopg[binary]",
            "flexmock",
            "pytz",
            "python-dateutil",
        ),
        arguments=("--", "-k", "not (mysql or mssql or pg8000)"),
    ),
]


def psql(text: str, database: str = "postgres") -> str:
    address = URL._replace(path=f"/{database}").geturl()
    return subprocess.check_output(["psql", address, "-qAtc", text], text=True)


def contents() -> tuple[str, str]:
    return psql("SELECT datname FROM pg_database"), psql("SELECT oid FROM pg_class", DATABASE)


def main() -> None:
    psql(f"CREATE DATABASE {DATABASE}")
    try:
        psql("CREATE EXTENSION hstore; CREATE EXTENSION ltree", DATABASE)
        print("| Suite | Tests | Seconds | Trials | Findings | Causes | Server unchanged |")
        print("| --- " * 7 + "|")
        for suite in (each for each in SUITES if each.name in sys.argv[2:] or not sys.argv[2:]):
            suite.prepare()
            shutil.rmtree(suite.folder / ".whyred", ignore_errors=True)
            before = contents()
            command = [WHYRED, "hunt", "--json", "--budget", str(BUDGET), *suite.arguments]
            run = measure(command, suite.folder, suite.environment)
            (suite.folder.parent / "hunt.json").write_text(run.output)
            assert run.output, run.progress
            found = (answer := json.loads(run.output))["findings"]
            cells = [f"{suite.name} {suite.version}", answer["tests"], round(run.seconds)]
            cells += [answer["trials"], len(found), len({each["group"] for each in found})]
            print(f"| {' | '.join(map(str, cells))} | {contents() == before} |", flush=True)
    finally:
        psql(f"DROP DATABASE {DATABASE}")


if __name__ == "__main__":
    main()
