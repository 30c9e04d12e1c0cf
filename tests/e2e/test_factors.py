"""Seeds, clocks, zones and locales."""

import shutil
from datetime import date, datetime, timedelta
from pathlib import Path

import pytest


def plant(project, code, check):
    """The victim calls `app.value()`. The line to be named ends in a comment."""
    project.write(app=code, test_z=f"import app\ndef test_victim():\n    {check}\n")
    lines = (project.path / "app.py").read_text().splitlines()
    return next((f"app.py:{n}" for n, line in enumerate(lines, 1) if line.endswith("# here")), None)


def factors(answer):
    return {factor["name"]: factor for factor in answer["factors"]}


def assert_explained(project, cause, line, *flags):
    answer = project.diagnose(*flags)
    assert (answer["cause"], answer["culprits"]) == (cause, []), answer
    assert {factor["used_at"] for factor in answer["factors"]} == {line}
    assert all(factor["fails"] != factor["passes"] for factor in answer["factors"])
    project.assert_replays(answer)
    return answer


def test_a_hash_seed_and_the_line_whose_order_lasts(project):
    code = """
        def value():
            tags = {"new", "sale"}
            width = sum(len(tag) for tag in tags)
            line = " ".join(tags)  # here
            return line.ljust(width)
    """
    line = plant(project, code, "assert app.value() == 'new sale'")
    answer = assert_explained(project, "hash-seed", line)
    seed = factors(answer)["PYTHONHASHSEED"]
    assert answer["replay"].startswith(f"PYTHONHASHSEED={seed['fails']} python -m pytest ")
    project.environment["PYTHONHASHSEED"] = seed["passes"]
    assert project.pytest().returncode == 0


def test_a_hash_seed_past_the_first_look(project):
    project.environment["PYTHONHASHSEED"] = "0"
    code = "import os\ndef value(): return hash('x') and os.environ['PYTHONHASHSEED']"
    plant(project, code, "assert app.value() != '30'")
    assert factors(project.diagnose())["PYTHONHASHSEED"]["fails"] == "30"


def test_a_test_that_passes_with_one_hash_seed_is_not_broken(project):
    project.plant("pass", "assert os.environ.get('PYTHONHASHSEED') == '3'")
    assert factors(project.diagnose())["PYTHONHASHSEED"]["passes"] == "3"


@pytest.mark.parametrize(
    "draw",
    [
        "random.randrange(4)",
        "uuid.uuid4().int % 4",
        "os.urandom(1)[0] % 4",
        "numpy.random.randint(4)",
        "numpy.random.default_rng().integers(4)",
    ],
)
def test_random_numbers_and_the_draw_that_decides(project, draw):
    code = f"""
        import os, random, uuid{", numpy" * ("numpy" in draw)}
        def value():
            name = uuid.uuid4().hex
            number = {draw}  # here
            return number, name, random.random()
    """
    assert_explained(project, "random", plant(project, code, "assert app.value()[0]"))


def test_a_rare_draw(project):
    code = "import uuid\ndef value():\n    return uuid.uuid4().int % 300  # here"
    assert_explained(project, "random", plant(project, code, "assert app.value()"))


def test_a_generator_made_at_import(project):
    code = "import random\nLUCK = random.Random().randrange(3)  # here\ndef value(): return LUCK"
    assert_explained(project, "random", plant(project, code, "assert app.value()"))


def test_pytest_randomly_gives_a_plain_replay(project):
    project.write({"pytest.ini": "[pytest]\naddopts = -p randomly"})
    code = "import random\ndef value():\n    return random.randrange(3)  # here"
    answer = assert_explained(project, "random", plant(project, code, "assert app.value()"))
    seed = factors(answer)["--randomly-seed"]["fails"]
    assert answer["replay"].endswith(f" --randomly-seed={seed}")


def test_a_test_that_changes_the_zone_beats_that_zone(project):
    project.plant("pass", "assert time.localtime(0).tm_hour == 0", "import time")
    project.environment["TZ"] = "UTC"
    late = "import os, time\ndef test_late():\n    os.environ['TZ'] = 'EST5'\n    time.tzset()"
    answer = project.write(test_zz=late).diagnose("--quick")
    assert (answer["cause"], answer["culprits"]) == ("polluted", ["test_zz.py::test_late"])


@pytest.mark.parametrize(
    ("read", "check", "fits"),
    [
        (
            "date.today()",
            "now.replace(year=now.year + 1)",
            lambda at: at.strftime("%m%d") == "0229",
        ),
        ("time.localtime()", "assert now.tm_hour < 23", lambda at: at.hour == 23),
        ("datetime.now(timezone.utc)", "assert now.isocalendar()[0] == now.year", None),
    ],
)
def test_dates_and_times(project, read, check, fits):
    code = f"""
        import time
        from datetime import date, datetime, timezone
        def value():
            started = time.time()
            now = {read}  # here
            return now, time.time() - started
    """
    line = plant(project, code, f"now, _ = app.value(); {check}")
    at = datetime.fromisoformat(factors(assert_explained(project, "clock", line))["clock"]["fails"])
    assert fits(at) if fits else at.isocalendar()[0] != at.year


@pytest.mark.parametrize("days", [500, -200])
def test_the_day_on_which_something_expires(project, days):
    expiry = date.today() + timedelta(days)
    code = "import datetime\nTODAY = datetime.date.today()  # here\ndef value(): return TODAY"
    line = plant(project, code, f"assert str(app.value()) < '{expiry}'")
    assert f"It fails from {expiry} on." in assert_explained(project, "clock", line)["proof"]


def test_midnight_between_two_reads(project):
    code = "import datetime\ndef value():\n    return datetime.date.today()  # here"
    line = plant(project, code, "assert app.value() == app.value()")
    clock = factors(assert_explained(project, "clock", line))["clock"]
    assert clock["fails"].endswith(" 00:00:00 at its read number 2")


def test_a_clock_that_we_cannot_shift_blames_nothing(project):
    code = """
        import os, time
        def value():
            open("cache", "w").close()
            return time.time() - os.path.getmtime("cache")
    """
    plant(project, code, "assert app.value() < 86400 * 30")
    answer = project.diagnose()
    assert answer["cause"] == "not-reproduced"
    assert any("cannot shift" in note for note in answer["notes"])


def test_a_shifted_clock_keeps_real_classes_and_timeouts(project):
    code = """
        import datetime, pickle, threading, time
        class Meter:
            read = time.time
        def value():
            now = datetime.datetime.now()
            assert type(pickle.loads(pickle.dumps(now))) is type(now + datetime.timedelta())
            assert abs(Meter().read() - now.timestamp()) < 3601
            assert not threading.Event().wait(0.001)
    """
    plant(project, code, "app.value()")
    answer = project.diagnose()
    assert {ending for row in answer["evidence"] for ending in row["endings"]} == {"passed"}


def test_a_zone_gives_a_plain_replay(project):
    code = "import datetime\ndef value():\n    return datetime.date.fromtimestamp(0).year  # here"
    answer = assert_explained(
        project, "timezone", plant(project, code, "assert app.value() > 1969")
    )
    assert answer["replay"].startswith("TZ=") and factors(answer).keys() == {"TZ"}


@pytest.mark.parametrize(
    "value",
    [
        "now.date() == datetime.now(timezone.utc).date()",
        "(now + timedelta(1)).timestamp() - now.timestamp() < 86401",
    ],
)
def test_a_zone_together_with_a_moment(project, value):
    project.environment["TZ"] = "UTC"
    code = "from datetime import datetime, timedelta, timezone\ndef value():\n"
    plant(project, f"{code}    now = datetime.now()\n    return {value}", "assert app.value()")
    answer = project.diagnose()
    assert (answer["cause"], factors(answer).keys()) == ("timezone", {"TZ", "clock"})
    project.assert_replays(answer)


def test_the_default_encoding(project):
    project.write({"menu.txt": "crème"})
    code = """
        def value():
            with open("menu.txt", errors="replace") as file:
                text = file.read()  # here
            return text.upper()
    """
    answer = assert_explained(project, "locale", plant(project, code, "assert 'È' in app.value()"))
    assert answer["replay"].startswith("LC_ALL=C PYTHONUTF8=0 python -m pytest ")


@pytest.mark.skipif(
    not (shutil.which("localedef") and Path("/usr/share/i18n/locales/de_DE").exists()),
    reason="this system cannot build locales",
)
def test_a_locale_that_need_not_be_installed(project):
    code = """
        import locale
        def value():
            locale.setlocale(locale.LC_ALL, "")
            return locale.format_string("%.1f", 1.5)  # here
    """
    answer = assert_explained(project, "locale", plant(project, code, "assert '.' in app.value()"))
    assert factors(answer)["LC_ALL"]["fails"] == "de_DE.UTF-8"


def test_what_was_varied_and_what_could_not_be(project, witness):
    connect = f"socket.socket(type=socket.SOCK_DGRAM).connect({witness.socket.getsockname()})"
    project.write(test_z=f"import socket\ndef test_victim(): {connect}")
    report = " ".join(project.whyred("diagnose", "test_z.py::test_victim").stdout.split())
    for words in ("hash seeds (6)", "dates and times", "zones", "locales", "it fails in less than"):
        assert words in report
    assert f"It uses the network (127.0.0.1:{witness.socket.getsockname()[1]})" in report


def test_a_variable_in_the_shell_and_the_line_that_reads_it(project):
    code = "import os\nLEVEL = os.getenv('LEVEL', 'info')  # here\ndef value(): return LEVEL"
    line = plant(project, code, "assert app.value() == 'info'")
    project.environment |= {"LEVEL": "it's $(touch x)", "EDITOR": "vi"}
    answer = assert_explained(project, "environment", line)
    assert factors(answer).keys() == {"LEVEL"}
    del project.environment["LEVEL"]
    project.assert_replays(answer)
    assert not (project.path / "x").exists()
