"""One real diagnosis for each cause, and one hunt."""

import json

import pytest
from projects import CULPRIT, VICTIM

from whyred.diagnosis.registry import CAUSES

STAGE = "open('out', 'w').close()\nos.remove('out')"
THREADS = """
    import pytest, threading
    @pytest.mark.parametrize("n", range(5))
    def test_leak(n): threading.Thread(target=threading.Event().wait, daemon=True).start()
"""
IMPORTS = "import datetime, locale, pathlib, random, threading, time"
WORKER = "threading.Thread(target=lambda: time.sleep(0.1) or state.seen.append(1)).start()"

# By cause: the bodies of the "victim" and the "culprit", any further "files" and "variables",
# and "uncommitted" files, which make it a git checkout
PLANTED = {
    "polluted": {"victim": "assert not state.seen", "culprit": "state.seen.append(1)"},
    "stored-data": {
        "victim": "import redis\nassert not redis.from_url(os.environ['REDIS_URL']).keys()"
    },
    "brittle": {"victim": "assert state.seen", "culprit": "state.seen.append(1)"},
    "second-run": {"victim": "assert not state.seen\nstate.seen.append(1)"},
    "import-time": {
        "victim": "assert not state.seen",
        "files": {"test_m.py": "import state\nstate.seen.append(1)"},
    },
    "accumulation": {
        "victim": "assert threading.active_count() < 4",
        "files": {"test_m.py": THREADS},
    },
    "collision": {
        "victim": STAGE,
        "culprit": STAGE,
        "files": {"pytest.ini": "[pytest]\naddopts = -p xdist -n 2"},
    },
    "hash-seed": {"victim": "assert hash('') or os.environ.get('PYTHONHASHSEED') != '1'"},
    "random": {"victim": "assert random.random() > 0.3"},
    "clock": {"victim": "assert time.localtime().tm_hour != 3"},
    "timezone": {"victim": "assert datetime.date.fromtimestamp(0).year == 1970"},
    "locale": {"victim": "assert locale.getpreferredencoding().upper() == 'UTF-8'"},
    "environment": {"victim": "assert 'MODE' not in os.environ", "variables": {"MODE": "live"}},
    "local-file": {"victim": "assert not os.path.exists('.env')", "files": {".env": ""}},
    "unordered": {
        "victim": "assert os.listdir('data') == ['a', 'b']",
        "files": {"data/a": "", "data/b": ""},
    },
    "time-limit": {"victim": "t = time.time(); time.sleep(0.1); assert time.time() - t < 0.115"},
    "race": {"victim": f"{WORKER}\nassert state.seen"},
    "change": {"victim": "assert not state.seen", "uncommitted": {"state.py": "seen = [1]"}},
    "dependency": {"victim": "import lib; assert lib.VERSION < (2,)", "releases": ["1", "2"]},
    "broken": {"victim": "assert 1 + 1 == 3"},
}


ON_A_SERVER = {"stored-data": pytest.param("stored-data", marks=pytest.mark.redis)}


@pytest.mark.parametrize("cause", [ON_A_SERVER.get(each.name, each.name) for each in CAUSES])
def test_a_planted_cause_is_found_and_replayed(project, cause, request):
    planted = PLANTED[cause]
    project.plant(planted.get("culprit", "pass"), planted["victim"], IMPORTS)
    project.write(planted.get("files", {}))
    if cause in ON_A_SERVER:
        request.getfixturevalue("redis")
    if "uncommitted" in planted:
        request.getfixturevalue("repository")
        project.write(planted["uncommitted"])
    if "releases" in planted:
        index = request.getfixturevalue("index")
        for version in planted["releases"]:
            index.release("lib", version)
        index.install("lib")
        project.write({"requirements.txt": "lib==1"})
    project.environment |= {"TZ": "UTC", **planted.get("variables", {})}
    answer = project.diagnose("--quick")
    assert (answer["cause"], answer["confirmed"]) == (cause, True)
    if cause == "broken":
        assert answer["trials"] <= 25
    if cause != "race":  # Its replay is a plain run, which a very slow machine could pass.
        project.assert_replays(answer)


def test_a_hunt_finds_a_leak_that_the_default_order_hides(project):
    project.write(
        test_b="import state\ndef test_culprit(): state.seen.append(1)",
        test_z="import state\ndef test_a_cleaner(): state.seen.clear()\n"
        "def test_victim(): assert not state.seen",
    )
    (finding,) = json.loads(project.whyred("hunt", "--json").stdout)["findings"]
    assert (finding["test"], finding["culprits"]) == (VICTIM, [CULPRIT])
