"""The slow list."""

from whyred.ci.history.model import Record
from whyred.ci.shards.rules import timings
from whyred.reports.contents import Entry, Run, Slowness, Status, Summary


def test_the_slow_list_does_not_flap():
    def slow(*times, listed=()):
        files = (Summary("r", "run", slowness=Slowness("skip", listed)),)
        entries = (Entry("t", Status.PASSED if s else Status.SKIPPED, s) for s in times)
        records = [Record(Run(str(n), "j"), files, {"t": each}) for n, each in enumerate(entries)]
        return bool(timings.slow_list(records, 60, 45))

    assert slow(70) and slow(61, 62, 59, 50, 50, 50) and slow(0, 0, 0, listed=("t",))
    assert not (slow(59, 50, 59) or slow(1, 1, 900, 1) or slow(70, 70, 40, 40, listed=("t",)))


def files(answer):
    return sorted(
        {t["test"].partition(".")[0] for t in answer["tests"] if t["outcome"] == "passed"}
    )
