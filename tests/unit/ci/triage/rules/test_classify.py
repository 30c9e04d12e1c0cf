"""The rules of triage, against the known mistakes of such tools."""

import pytest
from msgspec.structs import replace
from records import BUG, FLAKE, POLICY, TRUNK, flaked, ran

from whyred.ci.triage.model import Lineage
from whyred.ci.triage.rules.classify import triage
from whyred.core.setting_tables import TriageRules
from whyred.reports.contents import Counts, Ending, Entry, Sharding, Signature, Status, Summary


def died(commit, kind, line="a.c:1:1: error: no x", attempt=1):
    return ran(commit, attempt=attempt, file={"format": "log", "ending": Ending(kind, line, 1)})


def classes(*records, lineage=TRUNK, policy=POLICY):
    done = triage("head", lineage, records, policy)
    found = [failure.ruling.kind for failure in done.failures]
    assert done.blocks == bool({*found} & {"new", "unknown", "cancelled", "infra"})
    assert all(failure.ruling.evidence for failure in done.failures)
    return found


def test_an_old_failure_does_not_hide_a_new_one():
    base = ran("base", x=BUG, y=None)
    assert classes(base, ran("head", x=BUG, y=None)) == ["broken-trunk"]
    assert classes(base, ran("head", x=BUG, y=BUG)) == ["new", "broken-trunk"]
    both = Entry("x", Status.FAILED, signatures=(BUG, FLAKE))
    assert classes(base, ran("head", x=both, y=None)) == ["new"]


def test_an_incomplete_job_is_not_excused():
    cut = {"gap": "is cut off"}
    assert classes(ran("base", x=BUG), ran("head", x=BUG, file=cut)) == ["unknown", "broken-trunk"]
    assert classes(ran("base", x=None), ran("head", x=None, file=cut)) == ["unknown"]


def test_a_run_that_stopped_at_its_first_failure_is_not_excused():
    def stopped(commit, passed):
        return ran(commit, x=BUG, file={"counts": Counts(passed, 1), "ends_on_failure": True})

    green, red = (
        ran(c, x=x, file={"counts": Counts(100)}) for c, x in (("b1", None), ("base", BUG))
    )
    for past in ([green, stopped("base", 98)], [red]):
        assert classes(*past, stopped("head", 98)) == ["unknown", "broken-trunk"]
        assert classes(*past, stopped("head", 99)) == ["broken-trunk"]
    assert classes(
        green, stopped("base", 5), ran("head", y=BUG, file={"counts": Counts(99, 1)})
    ) == ["unknown"]


def test_a_green_run_of_far_fewer_tests_blocks():
    base, few = ran("base", x=None, file={"counts": Counts(100)}), ran("head", attempt=2, x=None)
    assert classes(base, few) == ["unknown"]
    assert classes(base, few, policy=TriageRules(least_share=0)) == []
    for gap, expected in (("is cut off", ["unknown"]), ("", [])):
        first = ran("head", x=FLAKE, file={"counts": Counts(99, 1), "gap": gap})
        assert classes(base, first, few) == expected


def test_a_shard_that_has_not_reported_blocks():
    base, head = [ran("base", f"t {n}/2", x=None) for n in (1, 2)], ran("head", "t 2/2", x=None)
    assert classes(*base, head) == ["unknown"]
    assert classes(*base, head, policy=TriageRules(required_jobs=("t 2/2",))) == []
    plans = (
        ran("head", f"t {n}/2", x=None, file={"sharding": Sharding(n, 2, str(n))}) for n in (1, 2)
    )
    assert classes(*base, *plans) == ["unknown"]


def test_a_test_that_the_base_skips_is_the_changes_own():
    skipped = Entry("x", Status.SKIPPED)
    assert classes(ran("b1", x=BUG), ran("base", x=skipped), ran("head", x=BUG)) == ["new"]
    base = ran("base", "node (18)", x=BUG), ran("base", "node (22)", x=skipped)
    assert classes(*base, ran("head", "node (22)", x=BUG)) == ["new"]


def test_a_flake_on_the_retry_does_not_hide_the_first_error():
    assert classes(*flaked("base", "b1"), ran("head", x=BUG), ran("head", attempt=2, x=FLAKE)) == [
        "new"
    ]


def test_what_may_be_the_same_failure_is_unknown():
    one, other = (Signature("KeyError", f"order {n} not found") for n in (48213, 91777))
    assert classes(ran("base", x=one), ran("head", x=other)) == ["unknown"]
    assert classes(*flaked("b1", "b2"), ran("base", x=None), ran("head", x=Signature("Error"))) == [
        "unknown"
    ]


def test_a_log_beside_the_reports():
    def with_log(record, *ending):
        return replace(record, files=(*record.files, Summary("l", "log", ending=Ending(*ending))))

    base, head = ran("base", x=BUG), ran("head", x=BUG)
    assert classes(base, with_log(head, "test", "--- FAIL: x (0s)", 1)) == ["broken-trunk"]
    assert classes(base, with_log(head, "test", "--- FAIL: y (0s)", 1)) == [
        "unknown",
        "broken-trunk",
    ]
    assert classes(base, with_log(head, "error", "IOException: expected", 1, False)) == [
        "broken-trunk"
    ]
    assert classes(with_log(base, "timeout", "timed out", 1), ran("head", y=BUG)) == ["unknown"]


def test_the_error_must_match_and_a_generic_one_never_does():
    assert classes(ran("base", x=FLAKE), ran("head", x=BUG)) == ["new"]
    assert classes(*flaked("base", "b1"), ran("head", x=BUG)) == ["new"]
    vague = Signature("AssertionError")
    assert classes(ran("base", x=vague), ran("head", x=vague)) == ["unknown"]
    assert classes(*flaked("base", "b1", how=vague), ran("head", x=vague)) == ["unknown"]


def test_a_number_may_differ_only_if_it_differs_on_trunk():
    def got(numbers):
        return Signature("AssertionError", f"assert {numbers}")

    past = [*flaked("base", how=got("97 == 100")), *flaked("b1", how=got("99 == 100"))]
    assert classes(*past, ran("head", x=got("98 == 100"))) == ["flaky"]
    assert classes(*past, ran("head", x=got("98 == 200"))) == ["new"]


def test_missing_evidence_blocks():
    assert classes(*flaked("b1", "b2"), ran("head", x=FLAKE), lineage=Lineage()) == ["unknown"]
    assert classes(ran("base", x=None)) == ["unknown"]
    assert classes(ran("base", x=None), ran("head")) == ["unknown"]
    required = TriageRules(required_jobs=("test", "lint"))
    assert classes(ran("head", "test 1/2", x=None), policy=required) == ["unknown", "unknown"]
    whole = (ran("head", job, x=None) for job in ("test 1/2", "test 2/2", "lint"))
    assert classes(*whole, policy=required) == []


def test_a_change_cannot_excuse_itself():
    policy = TriageRules(unstable_jobs=("edge*",))
    own = ran("head", "edge", x=BUG), ran("head", x=BUG)
    assert classes(ran("base", x=None), *own, policy=policy) == ["new", "unstable"]
    earlier_pushes = flaked("push 1", "push 2")
    assert classes(ran("base", x=None), *earlier_pushes, ran("head", x=FLAKE)) == ["new"]


def test_what_a_reverted_change_did_on_trunk_does_not_excuse_its_return():
    lineage = replace(TRUNK, reverted=(frozenset({"b2", "b3"}),))
    past, head = [ran("base", x=None), *flaked("b2", "b3")], ran("head", x=FLAKE)
    assert classes(*past, head) == ["flaky"]
    assert classes(*past, head, lineage=lineage) == ["new"]
    assert classes(*past, *flaked("b9"), head, lineage=lineage) == ["flaky"]
    assert classes(ran("b2", x=BUG), ran("head", x=BUG), lineage=lineage) == ["unknown"]


def test_an_error_that_comes_and_goes_on_trunk_is_flaky_without_any_retry():
    def trunk(*failing):
        return [ran(c, x=FLAKE if c in failing else None) for c in TRUNK.before[:12]]

    head, thrice = ran("head", x=FLAKE), trunk("b2", "b5", "b9")
    assert classes(*thrice, head) == ["flaky"]
    assert classes(*thrice, ran("head", x=BUG)) == ["new"]
    assert classes(*trunk("b2", "b5"), head) == ["unknown"]
    assert classes(*thrice, head, lineage=replace(TRUNK, corrected=frozenset({"b5"}))) == [
        "unknown"
    ]
    reverted = tuple(frozenset({commit}) for commit in ("b2", "b5", "b9"))
    assert classes(*thrice, head, lineage=replace(TRUNK, reverted=reverted)) == ["new"]


def test_a_flake_at_the_base_is_no_broken_trunk():
    past = [*flaked("b20", "b30", "b40"), *(ran(c, x=None) for c in TRUNK.before[5:19])]
    thrice = [ran("head", attempt=n, x=FLAKE) for n in range(1, 6)]
    assert classes(*past, ran("b1", x=None), ran("base", x=FLAKE), *thrice) == ["unknown"]
    stayed = [ran(commit, x=FLAKE) for commit in TRUNK.before[:5]]
    assert classes(*past, *stayed, *thrice) == ["broken-trunk"]


def test_broken_and_then_fixed_is_not_flaky():
    past = [ran(f"b{n}", x=None if n % 3 == 0 else BUG) for n in range(1, 10)]
    assert classes(*past, ran("base", x=None), ran("head", x=BUG)) == ["new"]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("test (default, 2, 8, gpu.large)", "test (default, 5, 8, gpu.small)"),
        ("test 1/3", "test 2/4"),
        ("CI / test (3.12, 1)", "CI / test (3.12, 2)"),
        ("test", "test shard-2"),
    ],
)
def test_broken_trunk_is_found_in_any_shard(theirs, ours):
    base = ran("base", theirs, x=BUG), ran("base", ours, y=None)
    assert classes(*base, ran("head", ours, x=BUG)) == ["broken-trunk"]


@pytest.mark.parametrize(("theirs", "ours"), [("py3.11", "py3.12"), ("node (18)", "node (20)")])
def test_another_variant_is_no_evidence(theirs, ours):
    base = ran("base", theirs, x=BUG), ran("base", ours, x=None)
    assert classes(*base, ran("head", ours, x=BUG)) == ["new"]


@pytest.mark.parametrize(
    ("past", "expected"),
    [
        ({"b3": BUG}, "broken-trunk"),
        ({"b1": None, "a1": BUG}, "broken-trunk"),
        ({"b2": BUG, "b1": None}, "unknown"),
        ({"b1": BUG, "base": None}, "new"),
        ({"base": None, "a1": BUG}, "unknown"),
        ({"b1": None, "a1": None}, "new"),
        ({"b11": BUG}, "unknown"),
        ({}, "unknown"),
    ],
)
def test_the_window_around_the_base(past, expected):
    trunk = (ran(commit, x=how) for commit, how in past.items())
    assert classes(*trunk, ran("head", x=BUG)) == [expected]


def test_a_test_that_the_base_lacks_is_new_but_only_if_the_base_ran_whole():
    assert classes(ran("base", y=None), ran("head", x=BUG)) == ["new"]
    assert classes(ran("base", y=None, file={"gap": "is cut"}), ran("head", x=BUG)) == ["unknown"]


def test_flaky_takes_two_commits_that_both_passed_and_failed():
    head = ran("head", x=FLAKE)
    assert classes(*flaked("base"), head) == ["unknown"]
    assert classes(*flaked("base"), head, policy=TriageRules(flaky_commits=1)) == ["flaky"]
    retried = Entry("x", Status.FLAKY, signatures=(FLAKE,))
    assert classes(ran("base", x=retried), *flaked("b7"), head) == ["flaky"]


def test_windows_count_runs_as_well_as_days():
    year = 365 * 86400
    past = [*flaked("b5", "b6"), *(ran(c, x=None) for c in TRUNK.before[:5])]
    narrow = TriageRules(window_commits=3, around=1)
    assert classes(*past, ran("head", x=FLAKE, at=year)) == ["flaky"]
    assert classes(*past, ran("head", x=FLAKE, at=year), policy=narrow) == ["new"]
    assert classes(*past, ran("head", x=FLAKE), policy=narrow) == ["flaky"]


def test_a_rare_flake_does_not_excuse_failures_in_a_row():
    past = [
        *flaked("b1", "b2"),
        *(ran(c, x=None) for c in TRUNK.before[3:100]),
        ran("base", x=None),
    ]
    assert classes(*past, *(ran("head", attempt=n, x=FLAKE) for n in (1, 2, 3))) == ["unknown"]


def test_the_latest_attempt_that_ran_the_test_decides():
    base, second = ran("base", x=None, y=None), ran("head", attempt=2, x=None, y=None)
    done = triage("head", TRUNK, [base, second, ran("head", x=BUG, y=None)], POLICY)
    assert (done.failures, [each.test for each in done.retried]) == ((), ["x"])
    for without in ({"y": None}, {"x": Entry("x", Status.SKIPPED), "y": None}):
        assert classes(base, ran("head", x=BUG), ran("head", attempt=2, **without)) == ["new"]


def test_retries_within_a_run_count_unless_they_fail_together_on_trunk():
    passes, thrice = (
        [ran(c, x=None) for c in TRUNK.before[3:60]],
        Entry("x", Status.FAILED, 0, 3, signatures=(FLAKE,)),
    )
    assert classes(*flaked("base", "b1"), *passes, ran("head", x=thrice)) == ["unknown"]
    assert classes(*flaked("base", "b1", how=thrice), *passes, ran("head", x=thrice)) == ["flaky"]


def test_cases_that_share_a_name_are_no_retry():
    repeated, twice = (
        Entry("x", Status.REPEATED, tries=2, signatures=(BUG,)),
        Entry("x", Status.PASSED, tries=2),
    )
    past, head = [ran("b1", x=repeated), ran("b2", x=repeated)], ran("head", x=repeated)
    assert classes(ran("base", x=None), head) == ["unknown"]
    assert classes(*past, ran("base", x=None), head) == ["flaky"]
    assert classes(*past, ran("base", x=twice), head) == ["new"]


def test_a_log_that_stops_sooner_does_not_undo_a_failure():
    quiet = {"names_passes": False}
    first = ran("head", y=BUG, file=quiet | {"counts": Counts(19, 1)})
    second = ran("head", attempt=2, x=FLAKE, file=quiet | {"counts": Counts(9, 1)})
    assert classes(*flaked("base", "b1", y=None), first, second) == ["new", "flaky"]


def test_logs_that_name_no_passes():
    quiet = {"names_passes": False, "counts": Counts(9)}
    past = [r for c in ("b1", "b2") for r in (ran(c, x=FLAKE), ran(c, attempt=2, file=quiet))]
    assert classes(*past, ran("base", file=quiet), ran("head", x=FLAKE, y=BUG)) == ["new", "flaky"]


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        (ran("base", x=None), [died("head", "cancelled")], ["cancelled"]),
        (ran("base", x=None), [died("head", "infra")], ["infra"]),
        (ran("base", x=None), [died("head", "infra"), ran("head", attempt=2, x=None)], []),
        (ran("base", x=None), [died("head", "build")], ["new"]),
        (died("base", "build"), [died("head", "build")], ["unknown"]),
        (ran("base", x=None), [died("head", "memory")], ["unknown"]),
        (ran("base", x=None), [died("head", "memory", attempt=n) for n in (1, 2)], ["new"]),
    ],
)
def test_jobs_that_died(base, head, expected):
    assert classes(base, *head) == expected
