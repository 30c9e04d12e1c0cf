"""How a worker's differences from the client are described."""

from whyred.trials.cluster.comparison import differences


def test_each_kind_of_difference_is_described():
    ours = {"Python": "3.12", "file a.py": "1", "file b.py": "1", "file same.py": "1"}
    theirs = {"Python": "3.13", "file a.py": "2", "file b.py": "", "file same.py": "1"}
    assert differences(ours, theirs) == [
        "Python is 3.13 there, and 3.12 here",
        "file a.py has other contents",
        "file b.py is absent there",
    ]


def test_only_the_first_few_are_named():
    assert differences({f"file {n}": "1" for n in range(7)}, {})[5:] == ["and 2 more"]
