"""The leaked state, the line that wrote it, and the patch, for each place that state can live."""

import json
import shutil
import textwrap

import pytest
from patches import added

CULPRIT, VICTIM = "test_b.py::test_culprit", "test_z.py::test_victim"

# The module `state`, whose `dirty` the culprit calls and whose `clean` the victim asserts; the
# name that we should give; and whether a patch is expected. The line marked `# !` is the writer.
LEAKS = {
    "key": (
        """
        CONFIG = {"db": {"host": "a", "port": 1}}
        def dirty():
            CONFIG["db"]["port"] = 2
            CONFIG["db"]["host"] = "b"  # !
        def clean(): return CONFIG["db"]["host"] == "a"
        """,
        "state.CONFIG['db']['host']",
        True,
    ),
    "slot": (
        """
        class Box:
            __slots__ = ("size",)
        box = Box()
        box.size = 1
        def dirty():
            box.size = 2  # !
        def clean(): return box.size == 1
        """,
        "state.box.size",
        True,
    ),
    "closure": (
        """
        def make():
            calls = 0
            def count():
                nonlocal calls
                calls += 1  # !
                return calls
            return count
        dirty = make()
        def clean(): return dirty() == 1
        """,
        "state.dirty.__closure__[0].cell_contents (variable calls)",
        True,
    ),
    "default": (
        """
        def dirty(items=[]):
            items.append(1)  # !
            return items
        def clean(): return dirty() == [1]
        """,
        "state.dirty.__defaults__[0] (default of items)",
        True,
    ),
    "thread-local": (
        """
        import threading
        local = threading.local()
        def dirty():
            local.user = "ann"  # !
        def clean(): return not hasattr(local, "user")
        """,
        "state.local.user",
        True,
    ),
    "context variable": (
        """
        import contextvars
        user = contextvars.ContextVar("user")
        def dirty():
            user.set("ann")  # !
        def clean(): return user.get("nobody") == "nobody"
        """,
        "state.user",
        True,
    ),
    "weak dictionary": (
        """
        import weakref
        class Key: pass
        key, known = Key(), weakref.WeakKeyDictionary()
        def dirty():
            known[key] = 1  # !
        def clean(): return key not in known
        """,
        "state.known[<Key>]",
        True,
    ),
    "lock": (
        """
        import threading
        lock = threading.Lock()
        def dirty():
            lock.acquire()  # !
        def clean(): return not lock.locked()
        """,
        "state.lock",
        True,
    ),
    "cache": (
        """
        import functools, os
        @functools.cache
        def mode(): return os.environ.get("MODE")
        def dirty():
            os.environ["MODE"] = "x"
            mode()  # !
            del os.environ["MODE"]
        def clean(): return mode() is None
        """,
        "state.mode",
        True,
    ),
    "counter": (
        """
        import itertools
        class Order:
            ids = itertools.count(1)
        def dirty():
            next(Order.ids)  # !
        def clean(): return next(Order.ids) == 1
        """,
        "state.Order.ids",
        True,
    ),
    "generator": (
        """
        import random
        dice = random.Random(1)
        def dirty():
            dice.random()  # !
        def clean(): return dice.getrandbits(30) == 144272509
        """,
        "state.dice",
        True,
    ),
    "sys.path": (
        """
        import sys
        def dirty():
            sys.path.append("/nowhere")  # !
        def clean(): return "/nowhere" not in sys.path
        """,
        "sys.path",
        True,
    ),
    "sys.modules": (
        """
        import sys
        def dirty():
            import colorsys  # !
        def clean(): return "colorsys" not in sys.modules
        """,
        "sys.modules['colorsys']",
        True,
    ),
    "umask": (
        """
        import os
        START = os.umask(0o022)
        def dirty():
            os.umask(0o077)  # !
        def clean(): return os.umask(0o022) == 0o022
        """,
        "umask",
        True,
    ),
    "signal": (
        """
        import signal
        def dirty():
            signal.signal(signal.SIGUSR1, print)  # !
        def clean(): return signal.getsignal(signal.SIGUSR1) is not print
        """,
        "signal.getsignal(signal.SIGUSR1)",
        True,
    ),
    "limit": (
        """
        import resource
        _, HARD = resource.getrlimit(resource.RLIMIT_NOFILE)
        def dirty():
            resource.setrlimit(resource.RLIMIT_NOFILE, (99, HARD))  # !
        def clean(): return resource.getrlimit(resource.RLIMIT_NOFILE)[0] != 99
        """,
        "resource.getrlimit(resource.RLIMIT_NOFILE)",
        True,
    ),
    "locale": (
        """
        import locale
        def dirty():
            locale.setlocale(locale.LC_CTYPE, "C")  # !
        def clean(): return locale.setlocale(locale.LC_CTYPE) != "C"
        """,
        "locale",
        True,
    ),
    "time zone": (
        """
        import os, time
        def dirty():
            os.environ["TZ"] = "XYZ-3"
            time.tzset()  # !
            del os.environ["TZ"]
        def clean(): return time.localtime(0).tm_zone != "XYZ"
        """,
        "time zone (time.tzset)",
        True,
    ),
    "decimal": (
        """
        import decimal
        def dirty():
            decimal.getcontext().prec = 2  # !
        def clean(): return str(decimal.Decimal(1) / 8) == "0.125"
        """,
        "decimal.getcontext().prec",
        True,
    ),
    "logging": (
        """
        import logging
        log = logging.getLogger("shop")
        def dirty():
            log.setLevel(logging.ERROR)  # !
            log.warning("cached")
        def clean(): return log.isEnabledFor(logging.WARNING)
        """,
        "state.log.level",
        True,
    ),
    "database": (
        """
        import sqlite3
        db = sqlite3.connect(":memory:")
        db.execute("create table t (n)")
        def dirty():
            db.execute("insert into t values (1)")  # !
        def clean(): return not db.execute("select * from t").fetchall()
        """,
        "sqlite t",
        True,
    ),
    "changed file": (
        """
        def dirty():
            with open("pytest.ini", "a") as file:
                file.write("# more")  # !
        def clean(): return "more" not in open("pytest.ini").read()
        """,
        "file pytest.ini",
        True,
    ),
    "a child's file": (
        """
        import os
        def dirty():
            os.system("touch ~/made")  # !
        def clean(): return not os.path.exists(os.path.expanduser("~/made"))
        """,
        "file ~/made",
        True,
    ),
    "thread": (
        """
        import threading
        def dirty():
            threading.Thread(target=threading.Event().wait, name="poller", daemon=True).start()  # !
        def clean(): return threading.active_count() == 1
        """,
        "thread poller",
        False,
    ),
    "garbage": (
        """
        import gc
        gc.disable()
        closed = []
        class Handle:
            def __del__(self): closed.append(1)
        def dirty():
            file = open(__file__)  # !
            file.handle = Handle()
            file.handle.file = file
        def clean():
            closed.clear()
            gc.collect()
            return not closed
        """,
        "garbage: Handle, unclosed file",
        True,
    ),
}


def apply_and_run(project, answer):
    if not shutil.which("patch"):
        pytest.skip("the patch program is not installed")
    (project.top / "fix.diff").write_bytes(answer["fix"]["diff"].encode())
    assert project.run("patch", "--binary", "-p1", "-i", project.top / "fix.diff").returncode == 0
    return project.pytest().returncode


@pytest.mark.parametrize("kind", LEAKS)
def test_each_kind_of_state(project, kind):
    module, name, is_fixable = LEAKS[kind]
    lines = textwrap.dedent(module).strip("\n").splitlines()
    writer = next(number for number, line in enumerate(lines, 1) if line.endswith("# !"))
    project.write(state=module).plant("state.dirty()", "assert state.clean()")
    answer = project.diagnose("--fix")
    assert [(s["name"], s["written_at"]) for s in answer["state"]] == [(name, f"state.py:{writer}")]
    assert answer["state"][0]["call_path"] == ["test_b.py:10", f"state.py:{writer}"]
    assert bool(answer["fix"]) == is_fixable
    if is_fixable:
        assert answer["fix"]["verified"]
        assert apply_and_run(project, answer) == 0


def test_files_are_named_in_every_mode(project, mode):
    project.write({"data.txt": "old"}).plant("os.remove('data.txt')", "open('data.txt').close()")
    (state,) = project.diagnose(*mode)["state"]
    assert (state["name"], state["before"], state["after"]) == (
        "file data.txt",
        "'old'",
        "<absent>",
    )


def test_looking_runs_none_of_the_users_code(project):
    project.write(
        state="""
        import os
        def trap(*_): os.abort()
        class Meta(type):
            __eq__ = __repr__ = __getattr__ = trap
            __hash__ = type.__hash__
        class Wary(metaclass=Meta):
            __eq__ = __repr__ = __getattr__ = __len__ = __bool__ = trap
            __hash__ = object.__hash__
            __class__ = __dict__ = size = property(trap)
        class WaryDict(dict):
            __iter__ = __getitem__ = __repr__ = keys = items = values = copy = __eq__ = trap
        class WaryList(list):
            __iter__ = __repr__ = __eq__ = __len__ = trap
        things = [Wary(), WaryDict({Wary(): Wary()}), WaryList([Wary()])]
        seen = []
        """
    )
    project.plant("state.seen.extend(state.things)\nstate.things[2].append(state.Wary())")
    project.write(
        test_z="import state\ndef test_victim(): assert [].__len__() == len(state.seen), 'x'"
    )
    (state,) = project.diagnose("--", "--assert=plain")["state"]
    assert (state["name"], state["after"]) == (
        "state.seen",
        "[<Wary>, {<Wary>: <Wary>}, [<Wary>, <Wary>]]",
    )


def test_the_defining_module_gives_the_name_even_if_the_culprit_first_imports_it(project):
    project.write(deep="FLAGS = {}", alias="from deep import FLAGS")
    project.plant("import alias\nalias.FLAGS['on'] = 1", "import deep\nassert not deep.FLAGS")
    assert [state["name"] for state in project.diagnose()["state"]] == ["deep.FLAGS['on']"]


@pytest.mark.parametrize(("count", "names"), [(2, ["state.d[0]", "state.d[1]"]), (5, ["state.d"])])
def test_pieces_that_are_needed_together(project, count, names):
    project.write(state="d, decoy = {}, []")
    project.plant(
        f"state.d.update(enumerate(range({count})))\nstate.decoy.append(1)", "assert not state.d"
    )
    assert sorted(state["name"] for state in project.diagnose()["state"]) == names


def test_state_that_we_cannot_see_gives_only_suspects(project):
    project.write(state="letters, decoy = iter('ab'), []")
    project.plant("state.decoy.append(next(state.letters))", "assert next(state.letters) == 'a'")
    answer = project.diagnose("--fix")
    assert (answer["confirmed"], answer["state"], answer["fix"]) == (True, [], None)
    assert answer["suspects"][0]["name"] == "state.decoy"


def test_secrets_are_masked_everywhere(project):
    project.plant(
        "os.environ['API_TOKEN'] = 'hunter2-hunter2'", "assert not os.environ.get('API_TOKEN')"
    )
    text = project.whyred("diagnose", VICTIM, "--fix").stdout
    answer = project.diagnose("--fix")
    assert "hunter2" not in text + json.dumps(answer)
    assert answer["state"][0]["name"] == "os.environ['API_TOKEN']"
    assert apply_and_run(project, answer) == 0


def test_a_librarys_private_cache_is_its_own_fault(project):
    library = "_cache = {}\ndef area(n):\n    return _cache.setdefault(abs(n), n)"
    project.write({"lib/site-packages/geometry.py": library})
    project.environment["PYTHONPATH"] = str(project.path / "lib/site-packages")
    project.plant("geometry.area(-1)", "assert geometry.area(1) == 1", "import geometry")
    (state,) = project.diagnose()["state"]
    assert (state["name"], state["library_at_fault"]) == ("geometry._cache[1]", "geometry")
    assert (state["written_at"], state["written_inside"]) == (
        "test_b.py:10",
        "geometry.py, in area",
    )


def test_a_class_attribute_from_set_up_class(project):
    project.write(
        test_z="""
        import unittest

        class TestCart(unittest.TestCase):
            @classmethod
            def setUpClass(cls):
                cls.items = {"a": 1}

            def test_add(self):
                self.items["a"] = 2

            def test_victim(self):
                self.assertEqual(self.items["a"], 1)
        """
    )
    answer = project.diagnose("--fix", test="test_z.py::TestCart::test_victim")
    assert [(s["name"], s["written_at"]) for s in answer["state"]] == [
        ("test_z.TestCart.items['a']", "test_z.py:9")
    ]
    assert apply_and_run(project, answer) == 0


def test_a_leaky_fixture_is_fixed_itself(project):
    project.plant().write(
        test_b="""
        import pytest
        import state

        @pytest.fixture
        def guest():
            state.seen.append("ann")
            return "ann"

        def test_culprit(guest):
            assert guest in state.seen
        """
    )
    answer = project.diagnose("--fix")
    assert "def guest(monkeypatch):" in added(answer)
    assert apply_and_run(project, answer) == 0


def test_a_wide_fixtures_value(project):
    project.write(conftest="import pytest\n@pytest.fixture(scope='session')\ndef cart(): return []")
    project.write(
        test_b="def test_culprit(cart): cart.append(1)",
        test_z="def test_victim(cart): assert not cart",
    )
    answer = project.diagnose("--fix")
    assert (answer["state"][0]["name"], added(answer)) == ("cart (fixture)", ["@pytest.fixture"])


def test_a_brittle_test_gets_the_set_up_that_it_lacks(project):
    project.write(state="a, b, decoy = {}, {}, {}\ndef load(): a['x'] = b['y'] = decoy['z'] = len")
    answer = project.plant("assert not state.load()", "assert state.a and state.b").diagnose(
        "--fix"
    )
    assert sorted(state["name"] for state in answer["state"]) == ["state.a['x']", "state.b['y']"]
    assert added(answer) == ["state.load()"]


def test_a_change_at_import_moves_into_a_fixture(project):
    project.plant("pass").write(
        test_m="import state\n\nstate.seen.append(1)\n\n\ndef test_m():\n    assert state.seen\n"
    )
    answer = project.diagnose("--fix")
    assert (answer["state"][0]["name"], answer["state"][0]["written_at"]) == (
        "state.seen",
        "test_m.py:3",
    )
    assert "@pytest.fixture(autouse=True)" in added(answer)
    assert apply_and_run(project, answer) == 0


def test_the_fix_goes_on_to_the_next_culprit(project):
    project.plant().write(test_m="import state\ndef test_other():\n    state.seen.append(2)\n")
    answer = project.diagnose("--fix", "--quick")
    assert answer["fix"]["verified"]
    assert answer["fix"]["diff"].count("+++ ") == 2
    assert apply_and_run(project, answer) == 0


def test_no_fix_is_offered_at_another_tests_expense(project):
    project.write(state="seen = []").plant("state.seen.append(len)", "assert not state.seen")
    project.write(test_m="import state\ndef test_relies(): assert state.seen")
    answer = project.diagnose("--fix")
    assert answer["fix"] is None
    assert any("broke no other test" in note for note in answer["notes"])


def test_every_reloaded_module_is_restored(project):
    project.write(state="class Error(Exception): pass", helper="from state import Error")
    imports = "import helper, importlib\nfrom state import Error"
    culprit = "importlib.reload(state)\nimportlib.reload(helper)"
    answer = project.plant(culprit, "assert state.Error is Error", imports).diagnose("--fix")
    assert [state["name"] for state in answer["state"]] == ["state.Error"]
    assert added(answer)[-2:] == [f"@mock.patch.dict(vars({name}))" for name in ("state", "helper")]


def test_apply_keeps_encoding_line_ends_and_tabs(project):
    text = "# coding: latin-1\nimport os\n\ndef test_culprit():\n\t# é\n\tos.environ['A'] = 'x'\n"
    text = text.replace("\n", "\r\n")
    project.plant(victim="assert 'A' not in os.environ")
    (file := project.path / "test_b.py").write_bytes(text.encode("latin-1"))
    file.chmod(0o755)
    done = project.whyred("diagnose", VICTIM, "--apply", "--no-mount", "--json")
    assert json.loads(done.stdout)["fix"]["applied"]
    text = text.replace("()", "(monkeypatch)").replace(
        "os.environ['A'] = 'x'", "monkeypatch.setenv('A', 'x')"
    )
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (text.encode("latin-1"), 0o755)


def test_a_value_is_not_supplied_to_the_one_assertion_that_checks_it(project):
    project.write(state="ready = False")
    answer = project.plant("state.ready = True\nassert os", "assert state.ready").diagnose("--fix")
    assert (answer["cause"], answer["state"][0]["name"], answer["fix"]) == (
        "brittle",
        "state.ready",
        None,
    )


def test_a_culprit_that_is_called_elsewhere_keeps_its_signature(project):
    project.plant().write(
        test_b="""
        import state
        def test_culprit():
            state.seen.append(1)
        def check_again():
            test_culprit()
        """
    )
    answer = project.diagnose("--fix")
    assert answer["fix"]["verified"]
    assert not any(line.startswith("def test_culprit") for line in added(answer))


def test_a_culprit_that_loops_over_files_stays_in_its_folder(project):
    culprit = "for name in os.listdir():\n    assert name\nopen('out', 'w').close()"
    answer = project.plant(culprit, "assert not os.path.exists('out')").diagnose("--fix")
    assert added(answer)[-2].endswith(".unlink(missing_ok=True)")


def test_a_shared_mock_is_reset(project):
    project.write(state="from unittest import mock\nsend = mock.Mock()")
    answer = project.plant("state.send(1)", "state.send.assert_not_called()").diagnose("--fix")
    assert added(answer)[-1] == "request.addfinalizer(state.send.reset_mock)"


@pytest.mark.parametrize(
    ("culprit", "victim", "undo"),
    [
        (
            "asyncio.set_event_loop_policy(Policy())",
            "assert type(asyncio.get_event_loop_policy()) is not state.Policy",
            "asyncio.set_event_loop_policy(saved)",
        ),
        (
            "logging.setLoggerClass(Logger)",
            "assert logging.getLoggerClass() is logging.Logger",
            "logging.setLoggerClass(saved)",
        ),
    ],
)
def test_a_librarys_state_is_restored_through_its_public_calls(project, culprit, victim, undo):
    imports = "import asyncio, logging\nfrom state import Logger, Policy"
    classes = "class Policy(asyncio.DefaultEventLoopPolicy): ...\nclass Logger(logging.Logger): ..."
    project.write(state=f"import asyncio, logging\n{classes}").plant(culprit, victim, imports)
    answer = project.diagnose("--fix")
    assert undo in added(answer) and not answer["notes"]


def test_a_patch_that_needs_a_private_name_says_so(project):
    culprit, victim = "html._charref = None", "assert html._charref"
    answer = project.plant(culprit, victim, "import html").diagnose("--fix")
    assert answer["fix"]["verified"] and "private name _charref" in answer["notes"][0]


def test_a_long_dictionary_shows_what_differs(project):
    project.write(state="names = dict.fromkeys(range(30), 'x')")
    culprit = "state.names = {**state.names, 2: 'y'}"
    (piece,) = project.plant(culprit, "assert state.names[2] == 'x'").diagnose()["state"]
    assert (piece["before"], piece["after"]) == ("{..., 2: 'x'}", "{..., 2: 'y'}")
