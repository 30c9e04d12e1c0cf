"""The cause `change`, on real repositories."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

TEST = "tests/test_shop.py::test_total"
PRICES = """
    RATE = 0.2


    def tax(amount):
        return round(amount * RATE, 2)


    def shipping(amount):
        return 0 if amount >= 50 else 5


    def total(amount):
        return amount + tax(amount) + shipping(amount)
    """
CHECK = "from shop import prices\n\n\ndef test_total():\n    assert prices.total(50) == 60\n"
BUG, CURE = (">= 50", "> 50"), ("> 50", ">= 50")


class Shop:
    def __init__(self, repository, package="shop"):
        self.repository, self.project, self.git = repository, repository.project, repository.git
        self.prices = f"{package}/prices.py"
        files = {f"{package}/__init__.py": "", self.prices: PRICES, "tests/test_shop.py": CHECK}
        self.start = repository.commit(files)

    def edit(self, old, new, path=None):
        file = self.project.path / (path or self.prices)
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def commit(self, *edit, busy=0):
        """Commit an edit, and then some innocent commits."""
        if edit:
            self.edit(*edit)
        made = self.repository.commit()
        for _ in range(busy):
            self.repository.commit()
        return made

    def change(self, *flags, test=TEST, cwd=None):
        self.answer = self.project.diagnose(*flags, test=test, cwd=cwd)
        assert (self.answer["cause"], self.answer["confirmed"]) == ("change", True), self.answer
        return self.answer["change"]

    def changed_lines(self, change):
        return [x for x in change["undo"].splitlines() if x[0] in "+-" and x[:3] not in "---+++"]

    def assert_cures(self, change, test=TEST):
        subprocess.run(
            ["patch", "-sp1"], cwd=self.project.path, input=change["undo"], text=True, check=True
        )
        self.project.environment["PYTHONPYCACHEPREFIX"] = str(self.project.top / "bytecode")
        assert self.project.pytest(test).returncode == 0


@pytest.fixture
def shop(repository):
    return Shop(repository)


def test_the_commit_and_its_one_guilty_line_in_each_mode(shop, mode):
    shop.commit(busy=3)
    shop.edit("amount * RATE", "RATE * amount")
    bad = shop.commit(*BUG, busy=5)
    shop.project.write({"notes.md": "untracked"})
    change = shop.change(*mode)
    assert (change["commit"], change["lines"]) == (bad, ["shop/prices.py:9"])
    assert len(shop.changed_lines(change)) == 2
    shop.project.assert_replays(shop.answer)
    shop.assert_cures(change)


def test_the_report_shows_the_change_as_it_was_made_and_fix_undoes_it(shop):
    bad = shop.commit(*BUG, busy=2)
    text = shop.project.whyred("diagnose", TEST, "--apply").stdout
    assert f"commit {bad[:7]}" in text and "2 commits ago" in text
    assert text.index("-    return 0 if amount >= 50") < text.index("+    return 0 if amount > 50")
    assert shop.git("diff", shop.start, "--", "shop") == ""


def test_an_undo_that_breaks_another_test_is_not_a_verified_patch(shop):
    shop.project.write({"tests/test_new.py": CHECK.replace("== 60", "== 65")})
    shop.commit(*BUG)
    shop.change("--fix")
    assert shop.answer["fix"]["verified"] is False
    assert "tests/test_new.py::test_total no longer passed" in " ".join(shop.answer["notes"])


def test_an_undo_that_holds_a_secret_is_not_a_patch(shop):
    secret = "postgresql://shop:hunter2hunter2@db/shop"
    shop.commit("RATE = 0.2", f"RATE = 0.2  # {secret}")
    shop.commit(f"RATE = 0.2  # {secret}", "RATE = 0.3")
    shop.change("--fix")
    assert shop.answer["fix"] is None and "hunter2" not in str(shop.answer)


def test_quick_stops_at_the_latest_commit_of_a_failure_that_came_back(shop):
    shop.commit(*BUG, busy=9)
    shop.commit(*CURE)
    again = shop.commit(*BUG, busy=2)
    change = shop.change("--quick", "--good", shop.start)
    assert (change["commit"], change["undo"]) == (again, None)


def test_an_untracked_file_is_uncommitted_work(shop):
    shop.project.write({"conftest.py": "from shop import prices\n\nprices.RATE = 1\n"})
    change = shop.change()
    assert (change["commit"], change["lines"]) == (None, ["conftest.py:3"])


def test_a_commit_on_a_merged_branch(shop):
    shop.git("switch", "-c", "topic")
    shop.commit()
    bad = shop.commit(*BUG, busy=2)
    shop.git("switch", "main")
    shop.commit(busy=1)
    shop.git("merge", "--no-edit", "topic")
    assert shop.change("--quick")["commit"] == bad
    shop.commit("else 5", "else 7")  # Then no commit of the branch has today's wrong value.
    assert shop.change("--quick")["commit"] == bad


def test_a_merge_of_two_green_sides(shop):
    shop.git("switch", "-c", "topic")
    shop.commit("+ shipping(amount)", "+ shipping(amount) + FEE\n\n\nFEE = RATE - 0.2")
    shop.git("switch", "main")
    shop.edit("amount * RATE", "amount * 0.2")
    shop.commit("RATE = 0.2", "RATE = 1")
    shop.git("merge", "--no-edit", "topic")
    assert shop.change("--quick")["commit"] == shop.git("rev-parse", "HEAD")


def test_a_bug_that_came_while_nothing_could_be_imported(shop):
    shop.commit("def tax(amount):", "def tax(amount)", busy=2)
    bad = shop.commit(*BUG, busy=2)
    shop.commit("def tax(amount)", "def tax(amount):", busy=1)
    change = shop.change("--quick")
    assert (change["commit"], change["lines"]) == (bad, ["shop/prices.py:9"])


def test_a_syntax_error_is_not_blamed_for_the_way_it_was_mended(shop):
    shop.commit("RATE = 0.2", "RATE = 0.2 +")
    bad = shop.commit("0.2 +", "0.21")
    assert shop.change("--quick")["commit"] == bad


def test_a_new_fixture_is_not_taken_for_a_new_check(shop):
    shop.edit("amount * RATE", "amount * 0.2")
    shop.commit()
    shop.commit("amount * 0.2", "amount * RATE")
    fixture = "\n\n@__import__('pytest').fixture(autouse=True)\ndef rate():\n    prices.RATE = 0\n"
    bad = shop.repository.commit({"tests/test_shop.py": CHECK + fixture})
    assert shop.change("--quick")["commit"] == bad


def test_a_commit_that_renames_a_file_and_edits_it(shop):
    shop.edit(*BUG)
    shop.git("mv", shop.prices, "shop/money.py")
    shop.repository.commit({"shop/__init__.py": "from . import money as prices\n"})
    change = shop.change()
    assert (change["lines"], len(shop.changed_lines(change))) == (["shop/money.py:9"], 2)


def test_a_later_commit_that_only_changes_the_wrong_value_is_not_blamed(shop):
    bad = shop.commit(*BUG, busy=2)
    shop.commit("else 5", "else 7", busy=2)
    change = shop.change()
    assert change["commit"] == bad
    shop.assert_cures(change)


def test_a_data_file_in_a_monorepo(repository):
    address = f"sqlite:///{repository.path}/dev.db"
    repository.project.environment["DATABASE_URL"] = address
    test = f"import os\nassert os.environ['DATABASE_URL'] == {address!r}\n"
    test += (
        "import json\n\n\ndef test_rate():\n    assert json.load(open('rates.json'))['eu'] == 21"
    )
    rates = '{\n"us": 1,\n"eu": 21\n}\n'
    repository.commit({"api/pytest.ini": "", "api/rates.json": rates, "api/test_a.py": test})
    bad = repository.commit({"api/rates.json": rates.replace("1", "2")})
    answer = repository.project.diagnose(test="test_a.py::test_rate", cwd=repository.path / "api")
    assert (answer["change"]["commit"], answer["change"]["lines"]) == (bad, ["rates.json:3"])


def test_a_deleted_file_comes_back(shop):
    shop.repository.commit({"shop/rates.py": "RATE = 0.2\n"})
    shop.commit(
        "RATE = 0.2", "try:\n    from .rates import RATE\nexcept ImportError:\n    RATE = 0"
    )
    shop.git("rm", "shop/rates.py")
    bad = shop.commit()
    change = shop.change()
    assert change["commit"] == bad
    shop.assert_cures(change)


@pytest.mark.parametrize("name", ["test_more", "test_total"])
def test_a_test_or_a_check_that_is_newer_than_the_bug(shop, name):
    bad = shop.commit("else 5", "else 6", busy=2)
    header = "" if name == "test_total" else f"\n\ndef {name}():\n"
    shop.repository.commit(
        {"tests/test_shop.py": f"{CHECK}{header}    assert prices.total(0) == 5"}
    )
    assert shop.change("--quick", test=f"tests/test_shop.py::{name}")["commit"] == bad


def test_a_bug_from_the_start_that_was_fixed_for_a_short_time(shop):
    shop.git("rm", "tests/test_shop.py")
    shop.edit(*BUG)
    shop.git("checkout", "--orphan", "only")
    shop.commit(busy=2)
    shop.project.write({"tests/test_shop.py": CHECK})
    shop.commit(*CURE)
    again = shop.commit(*BUG)
    for number in range(5):
        shop.commit("RATE = 0.2", f"# {number}\nRATE = 0.2")
    assert shop.change("--quick")["commit"] == again


def test_an_edit_of_the_test_itself(shop):
    bad = shop.commit("== 60", "== 61", "tests/test_shop.py", busy=1)
    change = shop.change()
    assert (change["commit"], change["lines"]) == (bad, ["tests/test_shop.py:5"])


def test_a_test_that_never_passed_is_broken_and_a_shallow_clone_says_so(shop):
    shop.repository.commit({"tests/test_new.py": CHECK.replace("== 60", "== 1")})
    shop.commit("amount * RATE", "RATE * amount")
    test = "tests/test_new.py::test_total"
    answer = shop.project.diagnose(test=test)
    assert answer["cause"] == "broken"
    assert f"On commit {shop.repository.first[:7]} and the older ones" in answer["notes"][0]
    shop.git("clone", "--depth=2", shop.project.path.as_uri(), clone := str(shop.project.top / "c"))
    answer = shop.project.diagnose(test=test, cwd=clone)
    assert answer["cause"] == "broken"
    assert "git fetch --unshallow" in answer["notes"][0]


def test_nothing_is_fetched_into_a_partial_clone(shop):
    shop.commit(*BUG)
    shop.git("config", "uploadpack.allowFilter", "true")
    clone = shop.project.top / "clone"
    shop.git("clone", "--filter=blob:none", shop.project.path.as_uri(), str(clone))
    before = set(clone.glob(".git/objects/**/*"))
    answer = shop.project.diagnose(test=TEST, cwd=clone)
    assert answer["cause"] == "inconclusive"
    assert "git fetch --refetch" in answer["lead"]["summary"]
    assert set(clone.glob(".git/objects/**/*")) == before


def test_an_endless_loop(shop):
    bad = shop.commit("    return amount +", "    while amount:\n        pass\n    return amount +")
    assert shop.change("--quick", "--budget", "60s")["commit"] == bad
    assert shop.answer["symptom"] == "hang"


FINDER = """
import importlib.util, sys

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, {!r})

sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("install", ["path", "finder", "copy"])
def test_the_project_is_installed_and_its_line_has_moved(repository, install):
    shop, project = Shop(repository, "src/shop"), repository.project
    bad = shop.commit(*BUG, busy=1)
    shop.git("mv", shop.prices, "src/shop/money.py")
    repository.commit({"src/shop/__init__.py": "from . import money as prices\n"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.top / "env"], check=True)
    (site,), source = (project.top / "env").glob("lib/*/site-packages"), project.path / "src"
    project.python = str(project.top / "env/bin/python")
    entries = {"path": str(source), "finder": "import shop_finder", "copy": ""}
    (site / "shop.pth").write_text(f"{Path(pytest.__file__).parents[1]}\n{entries[install]}\n")
    (site / "shop_finder.py").write_text(FINDER.format(str(source / "shop/__init__.py")))
    if install == "copy":
        subprocess.run(["cp", "-r", source / "shop", site], check=True)
        (site / "shop-1.dist-info").mkdir()
        origin = f'{{"url": "{project.path.as_uri()}", "dir_info": {{}}}}'
        (site / "shop-1.dist-info/direct_url.json").write_text(origin)
    change = shop.change()
    assert (change["commit"], change["lines"]) == (bad, ["src/shop/money.py:9"])


def test_a_python_child_runs_the_older_code_too(repository):
    shop, project = Shop(repository, "src/shop"), repository.project
    project.environment["PYTHONPATH"] = str(project.path / "src")
    child = "from shop import prices; assert prices.total(50) == 60"
    run = f"subprocess.run([sys.executable, '-c', {child!r}], check=True)"
    repository.commit({"tests/test_shop.py": f"import subprocess, sys\ndef test_total(): {run}"})
    bad = shop.commit(*BUG, busy=1)
    assert shop.change("--quick")["commit"] == bad


def test_compiled_code_needs_a_build_command(shop):
    build = "sed s/int.//g rate.c > shop/rate.py"
    shop.edit("RATE = 0.2", "from .rate import RATE")
    shop.repository.commit({"rate.c": "int RATE = 0.2;\n", ".gitignore": "rate.py\n__pycache__\n"})
    shop.git("checkout", "--orphan", "only")
    shop.commit()
    bad = shop.commit("0.2", "0.3", "rate.c", busy=1)
    shop.project.run("sh", "-c", build)
    answer = shop.project.diagnose(test=TEST)
    assert answer["cause"] == "inconclusive"
    assert "--build" in answer["lead"]["summary"]
    shop.project.environment["WHYRED_NO_SECCOMP"] = "1"  # Then a build's changes are not undone.
    answer = shop.project.diagnose("--no-mount", "--build", "touch ~/installed", test=TEST)
    assert "a build can be isolated only" in answer["lead"]["summary"]
    del shop.project.environment["WHYRED_NO_SECCOMP"]
    change = shop.change("--build", build)
    assert (change["commit"], change["lines"]) == (bad, ["rate.c:1"])


def test_since_when_a_test_is_polluted(shop):
    culprit = "from shop import prices\n\n\ndef test_sale(monkeypatch):\n    {}\n"
    safe = culprit.format("monkeypatch.setattr(prices, 'RATE', 0)")
    shop.repository.commit({"tests/test_sale.py": safe})
    bad = shop.repository.commit({"tests/test_sale.py": culprit.format("prices.RATE = 0")})
    shop.commit("def test_sale", "def test_discount", "tests/test_sale.py", busy=1)
    answer = shop.project.diagnose("--good", shop.start, test=TEST)
    assert (answer["cause"], answer["change"]["commit"]) == ("polluted", bad)
    assert answer["change"]["lines"] == ["tests/test_sale.py:5"]


def test_a_commit_that_only_shifts_the_seeds_draws_is_not_blamed(shop):
    draw = "import random\n    return (random.random() < 0.5) + amount +"
    bad = shop.commit("return amount +", draw, busy=2)
    shop.commit("import random\n", "import random\n    random.random()\n", busy=2)
    answer = shop.project.diagnose("--quick", "--good", shop.start, test=TEST)
    assert answer["change"], answer["notes"]
    assert (answer["cause"], answer["change"]["commit"]) == ("random", bad)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_kill_leaves_the_checkout_as_it_was(shop, mode, how, witness):
    project = shop.project
    wait = f"open('mine.txt', 'w'); {witness.say(0)}; __import__('time').sleep(99)"
    shop.commit("    return amount +", f"    {wait}\n    return amount +")
    shop.project.write({shop.prices: PRICES.replace(*BUG), "staged.py": ""})
    shop.git("add", "staged.py")
    before = project.files()
    process = project.start(*project.command("diagnose", TEST, "--quick", *mode))
    project.wait_for(witness.lines)
    process.send_signal(how)
    process.communicate()
    project.wait_for(lambda: not project.processes())
    assert {
        p: v for p, v in project.files().items() if project.temporary not in p.parents
    } == before
    project.whyred("diagnose", "tests/test_shop.py::test_none", *mode)
    assert project.files() == before
