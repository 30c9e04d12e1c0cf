"""Shorten the grid's column headings by what neighbouring jobs' names share."""

import re
from itertools import groupby, takewhile
from typing import NamedTuple

FITS = 24  # Characters
_PIECE = re.compile(r"[^ ,()\[\]]+[ ,()\[\]]*|[ ,()\[\]]+")


class Group(NamedTuple):
    shared: str  # With "…" for the part that differs
    labels: dict[str, str]  # By job


def groups(jobs: list[str]) -> list[Group]:
    """Group the sorted jobs by matrix, or by workflow where that leaves short enough labels."""
    found = []
    for _, of_workflow in groupby(jobs, lambda job: re.split(r" / |[(\[]", job)[0]):
        whole = shortened(names := list(of_workflow))
        if max(map(len, whole.labels.values())) <= FITS:
            found.append(whole)
        else:
            matrices = groupby(names, lambda job: re.split(r"[(\[]", job)[0])
            found += (shortened(list(some)) for _, some in matrices)
    as_one = shortened(jobs)
    return [as_one] if max(map(len, as_one.labels.values()), default=0) <= FITS else found


def _shared_length(lists: list[list[str]]) -> int:
    return len([*takewhile(lambda column: len({*column}) == 1, zip(*lists, strict=False))])


def shortened(jobs: list[str]) -> Group:
    if not jobs[1:] or max(map(len, jobs)) <= FITS:
        return Group("", {job: job for job in jobs})
    pieces = [_PIECE.findall(job) for job in jobs]
    start = _shared_length([each[:-1] for each in pieces])
    end = _shared_length([each[:start:-1] for each in pieces])
    own = ("".join(each[start : len(each) - end]) for each in pieces)
    first = pieces[0]
    shared = (
        f"{''.join(first[:start])}…{''.join(first[len(first) - end :])}" if start or end else ""
    )
    is_open = shared.count("(") > shared.count(")")
    labels = (label.removesuffix(")" * is_open).strip(" ,") for label in own)
    return Group(shared + ")" * is_open, dict(zip(jobs, labels, strict=True)))
