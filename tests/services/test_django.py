"""Django makes and drops databases by name, under pytest and under `manage.py test`."""

import json
import re

import pytest
from databases import added_lines, diagnose_unharmed

MODELS = """
    from django.db import models
    class Product(models.Model):
        name = models.TextField()
"""
MANAGE = """
    import os, sys
    from django.core.management import execute_from_command_line
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "settings")
    execute_from_command_line(sys.argv)
"""
SEQUENCE = """
    from django.test import TestCase
    from shop.models import Product

    class Create(TestCase):
        def test_it(self):
            Product.objects.create(name="a")

    class FirstId(TestCase):
        def test_it(self):
            self.assertEqual(Product.objects.create(name="b").pk, 1)
"""
MIGRATION = """
    from django.db import migrations, models
    def run(apps, _):
        {body}
    class Migration(migrations.Migration):
        fields = [("id", models.AutoField(primary_key=True)), ("name", models.TextField())]
        operations = [migrations.CreateModel("Product", fields), migrations.RunPython(run)]
"""
SQLITE = {"ENGINE": "django.db.backends.sqlite3", "NAME": "db.sqlite3"}
pytestmark = pytest.mark.postgres  # Also where only the clients' environment is needed


def start_project(project, shop=None, more="", **modules):
    database = SQLITE
    if shop:
        database = {"ENGINE": "django.db.backends.postgresql", "NAME": shop.name, "USER": "ci"}
        database["HOST"] = shop.folder
    for name in ("pytest.ini", "conftest.py"):
        (project.path / name).unlink(missing_ok=True)
    settings = f"INSTALLED_APPS = ['shop']\nDATABASES = {{'default': {database}}}\n{more}"
    project.write({"shop/__init__.py": "", "shop/models.py": MODELS}, settings=settings, **modules)


def save_log(project, *arguments):
    done = project.run(
        "sh", "-c", f'"$0" manage.py test {" ".join(arguments)} 2>&1', project.python
    )
    assert done.returncode == 1, done.stdout
    (project.top / "ci.log").write_text(done.stdout)
    return "--from", str(project.top / "ci.log")


@pytest.mark.parametrize(
    ("mode", "flag"), [("default", ""), ("audit", "--reuse-db")], indirect=["mode"]
)
def test_pytest_django_beside_a_development_database(project, shop, mode, flag):
    del project.environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    tests = """
        import pytest
        from shop.models import Product
        pytestmark = pytest.mark.django_db
        def test_create():
            Product.objects.create(name="a")
        def test_first_id():
            assert Product.objects.create(name="b").pk == 1
    """
    start_project(project, shop, test_shop=tests)
    project.write({"pytest.ini": f"[pytest]\nDJANGO_SETTINGS_MODULE = settings\naddopts = {flag}"})
    if flag:  # This leaves the test database, with its sequence at 2.
        assert project.pytest().returncode == 1
    answer = diagnose_unharmed(project, shop, *mode, "--fix", test="test_shop.py::test_first_id")
    (state,) = answer["state"]
    assert answer["culprits"] == [
        "test_shop.py::test_first_id" if flag else "test_shop.py::test_create"
    ]
    assert state["name"] == f"postgres test_{shop.name}.shop_product_id_seq"
    assert state["statement"] == 'INSERT INTO "shop_product" ("name") VALUES ...'
    assert "reset_sequences=True" in added_lines(answer)[0]


@pytest.mark.parametrize("runner", ["pytest", "django"])
def test_forks_share_one_migration(project, shop, witness, runner):
    del project.environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"]
    project.environment["DJANGO_SETTINGS_MODULE"] = "settings"
    start_project(project, shop, manage=MANAGE, test_shop=SEQUENCE)
    migration = MIGRATION.format(body=witness.say("1"))
    # Unlike `sendto`, this does not count as using a socket, after which no process may pause.
    migration = re.sub(r"sendto\((.*?), ", r"sendmsg([\1], [], 0, ", migration)
    project.write({"shop/migrations/__init__.py": "", "shop/migrations/0001_start.py": migration})
    answer = diagnose_unharmed(
        project, shop, "--quick", "--runner", runner, test="test_shop.FirstId.test_it"
    )
    assert answer["confirmed"] and answer["trials"] > 10
    assert len(witness.lines()) <= 3  # Once for the forks, and once for each side of the proof


def test_manage_py_on_postgres_with_a_kept_database_that_is_in_the_way(project, shop):
    start_project(project, shop, manage=MANAGE, test_shop=SEQUENCE)
    log = save_log(project, "--keepdb")
    answer = diagnose_unharmed(project, shop, *log, "--fix", test=None)
    assert (answer["test"], answer["culprits"]) == (
        "test_shop.FirstId.test_it",
        ["test_shop.Create.test_it"],
    )
    assert answer["replay"].endswith(
        "manage.py test test_shop.Create.test_it test_shop.FirstId.test_it"
    )
    assert {"reset_sequences = True", "class FirstId(TransactionTestCase):"} <= {
        *added_lines(answer)
    }


def test_a_row_from_outside_any_transaction_in_sqlite(project, clients):
    tests = """
        from django.test import SimpleTestCase
        from shop.models import Product

        class Tests(SimpleTestCase):
            databases = {"default"}

            def test_create(self):
                Product.objects.create(name="a")

            def test_none(self):
                self.assertEqual(Product.objects.count(), 0)
    """
    start_project(project, manage=MANAGE, test_shop=tests)
    answer = project.diagnose("--fix", test="test_shop.Tests.test_none")
    (state,) = answer["state"]
    assert (state["name"], state["after"]) == ("sqlite shop_product", "1 row: + (id=1, name='a')")
    assert state["call_path"] == ["test_shop.py:8"] and state["statement"].startswith("INSERT")
    assert "self.addCleanup(created.delete)" in added_lines(answer)


@pytest.mark.parametrize("flags", ["-v2", "--shuffle=1", "--parallel 2 -v2"])
def test_the_projects_runner_and_its_cache(project, clients, flags):
    runner = """
        import os
        from django.test.runner import DiscoverRunner
        class Runner(DiscoverRunner):
            def setup_test_environment(self, **options):
                os.environ["IN_OUR_RUNNER"] = "1"
                super().setup_test_environment(**options)
    """
    tests = """
        import os
        from django.core.cache import cache
        from django.test import SimpleTestCase

        class Other(SimpleTestCase):
            def test_it(self):
                pass

        class Tests(SimpleTestCase):
            def test_import(self):
                cache.set("rate", 21)

            def test_report(self):
                assert os.environ["IN_OUR_RUNNER"]
                self.assertEqual(cache.get("rate", 20), 20)
    """
    more = "TEST_RUNNER = 'runner.Runner'"
    start_project(project, more=more, manage=MANAGE, runner=runner, test_shop=tests)
    answer = project.diagnose(*save_log(project, flags), "--fix", test=None)
    (state,) = answer["state"]
    assert answer["culprits"] == ["test_shop.Tests.test_import"]
    assert (state["name"], state["after"]) == ("django cache rate", "21")
    assert state["call_path"] == ["test_shop.py:11"] and not state["library_at_fault"]
    assert added_lines(answer) == ['self.addCleanup(cache.delete, "rate")']


def test_a_collision_between_djangos_workers(project, clients):
    tests = """
        import os, time
        from django.test import SimpleTestCase

        def use(text):
            with open("shared.txt", "w") as file:
                file.write(text)
            with open("shared.txt") as file:
                return file.read()

        class A(SimpleTestCase):
            def test_it(self):
                assert use("a") == "a"

        class B(SimpleTestCase):
            def test_it(self):
                assert use("b") == "b"
    """
    start_project(project, manage=MANAGE, test_shop=tests)
    answer = project.diagnose("--", "--parallel", "2", test="test_shop.B.test_it")
    assert (answer["cause"], answer["culprits"]) == ("collision", ["test_shop.A.test_it"])


def test_a_hunt_tries_no_order_that_django_never_runs(project, clients):
    tests = """
        from django.test import TestCase, TransactionTestCase
        from shop.models import Product

        class Flushes(TransactionTestCase):
            def test_it(self):
                pass

        class Seeded(TestCase):
            def test_it(self):
                assert Product.objects.count() == 1
    """
    migration = MIGRATION.format(body="apps.get_model('shop', 'Product').objects.create()")
    start_project(project, manage=MANAGE, test_shop=tests)
    project.write({"shop/migrations/__init__.py": "", "shop/migrations/0001_start.py": migration})
    answer = json.loads(project.whyred("hunt", "--json", "--budget", "10s").stdout)
    assert (answer["tests"], answer["findings"], answer["leads"]) == (2, [], [])
