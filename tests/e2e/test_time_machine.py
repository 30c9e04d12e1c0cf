"""Our clocks beside time-machine, which patches the C functions behind Python's own."""

import json

import pytest

TEST = """
import datetime, time, time_machine
from time import time as now

def test_it():
    for _ in range(2):
        with time_machine.travel(86400 * 400, tick=False):
            assert time.time() == now() == 86400 * 400 and datetime.date.today().year == 1971
        assert datetime.datetime.now().year == time.gmtime(now()).tm_year >= YEAR
"""


@pytest.mark.parametrize(
    ("conditions", "year"), [({"clock": {"at": "2091-05-17T12:00"}}, 2091), ({"slowdown": 9}, 2020)]
)
def test_its_travels_work_and_our_clock_comes_back(project, conditions, year):
    project.write(test_a=TEST.replace("YEAR", str(year)))
    replay = {"format": 1, "order": ["test_a.py::test_it"], "conditions": conditions}
    assert project.whyred("replay", json.dumps(replay)).stdout == "PASSED test_a.py::test_it\n"
