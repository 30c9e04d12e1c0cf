"""How often, and on which workers, a failing test is tried again."""

import pytest

from whyred.ci.run import rules
from whyred.reports.run_record import Precedent


def test_workers_keep_their_names_unless_they_replaced_a_dead_one():
    lines, flags = rules.on_workers({"gw1": [1], "gw7": [7]}, 4)
    assert lines == {"gw1": [1], "gw0": [7]} and "-n2" in flags


@pytest.mark.parametrize(
    ("known", "retries", "most_repeats"),
    [
        (Precedent(), 1, 3),
        (Precedent(10, 1000), 1, 3),
        (Precedent(300, 1000), 5, 5),
        (Precedent(50, 50), 30, 3),
        (Precedent(300, 1000, is_broken=True), 1, 1),
    ],
)
def test_the_number_of_tries_follows_the_known_rate(known, retries, most_repeats):
    assert (rules.retries(1, known), rules.repeats(known)) == (retries, most_repeats)
