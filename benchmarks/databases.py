"""Diagnose a Django project on PostgreSQL with 50 migrations and 500 database tests.

Usage: python benchmarks/databases.py URL, where the URL's role may create databases.
Prints Markdown; see docs/benchmarks.md.
"""

import json
import shutil
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from measure import Run, measure
from run import WHYRED, peer, plain, whyred
from subjects import Subject

NEEDS = "django==5.2.20", "pytest-django==4.14.0", "psycopg[binary]"
MIGRATIONS, CLASSES, TESTS_PER_CLASS = 50, 50, 10
PLACES = 0.1, 0.5, 0.9  # Of the culprit, as shares of the order
SETTINGS = """\
import os
from urllib.parse import urlsplit

url = urlsplit(os.environ["DATABASE_URL"])
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth", "shop"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
DATABASES = {"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "whyred_benchmark",
    "USER": url.username, "PASSWORD": url.password, "HOST": url.hostname, "PORT": url.port}}
"""
MANAGE = """\
import os, sys
from django.core.management import execute_from_command_line
os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
execute_from_command_line(sys.argv)
"""
# All tests look alike, so that ranking suspects cannot help.
WORK = """\
import os
from django.apps import apps

def order(number):
    is_culprit = number == int(os.environ["CULPRIT"])
    model = apps.get_model("shop", "Table0" if is_culprit else f"Table{1 + number % 49}")
    for name in "abc":
        model.objects.create(name=name)
    return model.objects.filter(name__gt="a").count()
"""
VICTIM = """\
from django.test import TestCase
from shop.models import Table0

class First(TestCase):
    def test_id(self):
        self.assertEqual(Table0.objects.create(name="a").pk, 1)
"""
FIELDS = {"name": "models.CharField(max_length=80, db_index=True)"}
FIELDS |= {"made": "models.DateTimeField(auto_now_add=True)"}


@dataclass
class Shop(Subject):
    url: str = ""
    culprit: int = 0

    @property
    def environment(self) -> dict[str, str]:
        return super().environment | {"DATABASE_URL": self.url, "CULPRIT": str(self.culprit)}

    def build(self) -> list[str]:
        self.pip("install", *NEEDS)
        files = {"settings.py": SETTINGS, "manage.py": MANAGE, "shop/work.py": WORK}
        files |= {"pytest.ini": "[pytest]\nDJANGO_SETTINGS_MODULE = settings\n"}
        files |= {f"{each}/__init__.py": "" for each in ("shop", "shop/migrations", "tests")}
        files["shop/models.py"] = "from django.db import models\n" + "".join(
            f"class Table{n}(models.Model):\n"
            + "".join(f"    {k} = {v}\n" for k, v in FIELDS.items())
            for n in range(MIGRATIONS)
        )
        files |= {f"shop/migrations/m{n:02}.py": _migration(n) for n in range(MIGRATIONS)}
        files |= {f"tests/test_{n:02}.py": _tests(n) for n in range(CLASSES)}
        for name, text in (files | {"tests/test_z.py": VICTIM}).items():
            Path(self.folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(self.folder, name).write_text(text)
        return self.collect()


def _migration(number: int) -> str:
    fields = {"id": "models.AutoField(primary_key=True)", **FIELDS}
    listed = ", ".join(f"({name!r}, {code})" for name, code in fields.items())
    return (
        "from django.db import migrations, models\n"
        "class Migration(migrations.Migration):\n"
        f"    dependencies = {[('shop', f'm{number - 1:02}')] if number else []}\n"
        f"    operations = [migrations.CreateModel('Table{number}', [{listed}])]\n"
    )


def _tests(number: int) -> str:
    head = (
        "from django.test import TestCase\nfrom shop.work import order\nclass Orders(TestCase):\n"
    )
    return head + "".join(
        f"    def test_{n}(self):\n        assert order({number * TESTS_PER_CLASS + n}) == 2\n"
        for n in range(TESTS_PER_CLASS)
    )


def _under_manage_py(shop: Shop) -> tuple[Run, Run]:
    run = measure([shop.python, "manage.py", "test", "-v2"], shop.folder, shop.environment)
    (log := shop.order.with_name("manage.log")).write_text(run.progress)
    shutil.rmtree(shop.folder / ".whyred", ignore_errors=True)
    ours = measure(
        [WHYRED, "diagnose", "--from", log, "--json", "--quick"], shop.folder, shop.environment
    )
    assert json.loads(ours.output)["cause"] == "polluted", ours.output
    return run, ours


def main() -> None:
    subject = Shop("django", "tests/test_z.py::First::test_id", sys.argv[1])
    subject.prepare()
    print("| Culprit at | Plain run | `--quick` | Peer / `--quick` | With the state | `manage.py test`: `--quick` |")  # noqa: E501  # fmt: skip
    print("| --- " * 6 + "|")
    for place in PLACES:
        shop = replace(subject, culprit=int(place * CLASSES * TESTS_PER_CLASS))
        once, quick, full = plain(shop).seconds, whyred(shop, "--quick"), whyred(shop)
        assert "shop_table0_id_seq" in json.loads(full.output)["state"][0]["name"]
        theirs, ours = _under_manage_py(shop)
        runs = (quick.seconds / once, full.seconds / once, ours.seconds / theirs.seconds)
        cells = [f"{each:.1f} runs" for each in runs]
        cells.insert(1, f"{peer(shop).seconds / quick.seconds:.1f}x")
        print(f"| {place:.0%} | {once:.1f} s | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
