"""Reclassify an unknown failure from reruns with and without the change."""

from msgspec.structs import replace

from whyred.ci.triage.model import Rerun, Ruling
from whyred.core.search import odds
from whyred.reports.contents import Signature
from whyred.reports.similarity import same_as


def settled(unknown: Ruling, failure: Signature, rerun: Rerun) -> Ruling:
    ours, theirs = rerun.with_change, rerun.without

    def still(lead: str) -> Ruling:
        return replace(unknown, evidence=f"{unknown.evidence} {lead}", step="diagnose")

    if rerun.obstacle:
        return still(f"It could not be rerun: {rerun.obstacle}.")
    same_here, same_there = (same_as(failure, side.failures) for side in (ours, theirs))
    here = odds.Tally(sum(each in same_here for each in ours.failures), ours.runs)
    there = odds.Tally(sum(each in same_there for each in theirs.failures), theirs.runs)
    told = f"Rerun alone, it fails this way {here.hits} of {here.runs} times with the change"
    if theirs.is_absent:
        evidence = f"{told}, and the base has no such test."
        return Ruling("new", evidence, "diagnose") if here.hits else still(evidence)
    evidence = f"{told}, and {there.hits} of {there.runs} without."
    if odds.differs(there, here):
        return Ruling("new", evidence, "diagnose")
    if not there.hits:
        return still(evidence)
    if path := rerun.on_both_sides:
        return still(f"{evidence} But the change to {path} may be installed, and so on both sides.")
    if theirs.passes:
        return Ruling("flaky", evidence, "diagnose")
    if not same_as(failure, rerun.in_suite.failures):  # It may need the tests before it.
        seen = "it does not" if rerun.in_suite.runs else "it did not run, or not within the budget"
        return still(f"{evidence} But in the base's whole suite {seen}.")
    return Ruling("broken-trunk", f"{evidence} It also fails in the base's full suite.", "await")
