"""A hunt for the terminal, and as a JSON document."""

from itertools import groupby
from typing import Any

import msgspec

from whyred.core.errors import RESET_HINT
from whyred.core.ids import Order
from whyred.core.text import Row, coloured_diff, count, plain, styled, table, wrapped
from whyred.diagnosis.document import FixEntry
from whyred.diagnosis.hunt.model import Hunt, HuntFinding
from whyred.diagnosis.model import Diagnosis
from whyred.diagnosis.render import report

MOST_LISTED = 5


def announcement(found: Diagnosis) -> str:
    return f"Found {plain(found.test)}: {found.verdict.cause}"


def headline(hunt: Hunt) -> str:
    among = count(hunt.tests, "test")
    if hunt.changed is not None:
        among = count(len(hunt.changed), "new or edited test")
    if not hunt.findings:
        return f"No flaky test was confirmed among {among}."
    tests, causes = ({f.diagnosis.test for f in hunt.findings}, {f.group for f in hunt.findings})
    text = f"{count(len(tests), 'flaky test')} with {count(len(causes), 'cause')}, from {among}."
    known = len(hunt.findings) - len(hunt.new)
    if known:
        text += f" The baseline knows {known:,} of {count(len(hunt.findings), 'finding')}."
    return text


def grouped(findings: tuple[HuntFinding, ...]) -> list[list[HuntFinding]]:
    """Group the findings by cause, each group led by one whose state is known."""
    groups = (list(members) for _, members in groupby(findings, key=lambda each: each.group))
    return [sorted(group, key=lambda each: not each.diagnosis.verdict.leaks) for group in groups]


def as_text(hunt: Hunt) -> str:
    parts = []
    for first, *others in grouped(hunt.new):
        also = ("Also", listed(tuple(each.diagnosis.test for each in others)))
        rows = [
            *report.rows(first.diagnosis),
            also,
            ("Replay", [first.diagnosis.verdict.replay or ""]),
        ]
        parts.append(f"{report.title(first.diagnosis)}\n\n{table(rows)}\n")
    if hunt.fix:
        parts.append(coloured_diff(hunt.fix.diff))
    title = styled(headline(hunt), bold=True, colour="red" if hunt.new else "green")
    return "\n" + "\n".join([*parts, f"{title}\n\n{table(summary(hunt))}"])


def summary(hunt: Hunt) -> list[Row]:
    done = [f"{c.experiment} ({c.done:,})" for c in hunt.coverage if c.done >= c.planned]
    partly = [c for c in hunt.coverage if c.done < c.planned]
    leads = tuple(f"{lead.test}   {plain(lead.verdict.proof)[:60]}" for lead in hunt.leads)
    saved = f" ({hunt.saved_trials:,} from an earlier call)" if hunt.saved_trials else ""
    return [
        ("Unproved", listed(leads)),
        ("Waiting", listed(hunt.undiagnosed)),
        ("Failing", listed(hunt.failing)),
        ("Covered", wrapped("; ".join(done))),
        (
            "Left out",
            [f"{c.experiment}: {c.planned - c.done:,} of {c.planned:,} {c.unit}" for c in partly],
        ),
        *(("Note", wrapped(note)) for note in hunt.notes),
        ("Next", _next_steps(hunt)),
        ("Took", [f"{count(hunt.trials, 'trial')}{saved} in {hunt.seconds:.1f} s"]),
    ]


def listed(tests: Order) -> list[str]:
    if len(tests) <= MOST_LISTED + 1:
        return list(tests)
    return [*tests[:MOST_LISTED], f"and {len(tests) - MOST_LISTED:,} more"]


def as_document(hunt: Hunt) -> dict[str, Any]:
    fix = hunt.fix and msgspec.to_builtins(
        FixEntry(hunt.fix.diff, hunt.fix.verified, hunt.fix.applied)
    )
    return {
        "format": 1,
        "findings": [
            report.as_document(each.diagnosis)
            | {"group": each.group, "known": each.is_known, "fixed": each.is_fixed}
            for each in hunt.findings
        ],
        "leads": list(map(report.as_document, hunt.leads)),
        "undiagnosed": hunt.undiagnosed,
        "failing": hunt.failing,
        "tests": hunt.tests,
        "changed": hunt.changed,
        "coverage": msgspec.to_builtins(hunt.coverage),
        "fix": fix,
        "seed": hunt.seed,
        "notes": hunt.notes,
        "stopped": hunt.stopped,
        "trials": hunt.trials,
        "saved_trials": hunt.saved_trials,
        "seconds": round(hunt.seconds, 2),
    }


def _next_steps(hunt: Hunt) -> list[str]:
    steps, fixed = [], sum(finding.is_fixed for finding in hunt.findings)
    if hunt.fix:
        cures = (
            f"the patch is verified, and cures {fixed:,} of {count(len(hunt.findings), 'finding')}"
        )
        steps.append(f"{cures}; {'it is written' if hunt.fix.applied else '--apply writes it'}")
    elif any(each.diagnosis.verdict.leaks and each.diagnosis.verdict.effects for each in hunt.new):
        steps.append("--fix looks for one verified patch for the leaked state")
    if hunt.leads or hunt.failing:
        steps.append("`whyred diagnose TEST` gives one test a whole budget")
    if hunt.stopped == "server":
        return [*steps, f"to let it go on, {RESET_HINT}"]
    return [*steps, "run it again to go on from here"] if hunt.stopped else steps
