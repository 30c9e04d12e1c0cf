"""The grid's headings, and the plots."""

from random import Random

import pytest

from whyred.ci.trends.steps import steps_up
from whyred.frontends.web import charts, columns

LONG = "Continuous integration / "


@pytest.mark.parametrize(
    ("jobs", "shown"),
    [
        ([], [("", [])]),
        (["linux 3.11", "linux 3.13"], [("", ["linux 3.11", "linux 3.13"])]),
        ([f"{LONG}lint", f"{LONG}test (3.9)"], [(f"{LONG}…", ["lint", "test (3.9)"])]),
        (
            [f"{LONG}test (3.{n}, self-hosted)" for n in (9, 10)] + ["docs"],
            [(f"{LONG}test (…self-hosted)", ["3.9", "3.10"]), ("", ["docs"])],
        ),
        ([f"{LONG}test", f"{LONG}test (pypy)"], [(f"{LONG}…", ["test", "test (pypy)"])]),
    ],
)
def test_headings_drop_what_jobs_share(jobs, shown):
    assert [(each.shared, [*each.labels.values()]) for each in columns.groups(jobs)] == shown


def test_a_crowded_plot_keeps_its_peak_and_its_ends():
    run = {"whole_job": "unit", "on_trunk": True, "status": "passed"}
    runs = [run | {"at": n, "seconds": 90 if n == 777 else 1 + n // 4000} for n in range(5000)]
    drawn = charts.plot(runs, "seconds")
    assert drawn.shown <= charts.MOST_POINTS and (drawn.start, drawn.end) == (0, 4999)
    assert {each["seconds"] for each in drawn.series[0].runs} == {1, 2, 90}


def test_steps_are_found_in_noise_and_noise_is_no_step():
    random = Random(0)

    def noisy(*levels):
        return [each * random.lognormvariate(0, 0.15) for each in levels]

    assert not steps_up(noisy(*[10] * 3000), 0.5)
    assert not steps_up(noisy(*[10] * 20, 90, *[10] * 20), 0.5)
    assert not steps_up(noisy(*[0.01] * 20, *[0.04] * 20), 0.5)
    found = steps_up(noisy(*[10] * 30, *[40] * 30, *[10] * 30, *[30] * 3), 0.5)
    assert [each.at for each in found] == [30, 90]
