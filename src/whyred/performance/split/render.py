"""A split or its refusal, as a terminal report and as a JSON document."""

from shlex import quote
from typing import Any

import msgspec

from whyred.core.errors import RESET_HINT
from whyred.core.text import Row, coloured_diff, count, duration, plain, styled, table, wrapped
from whyred.trials.model.conditions import size_in_words
from whyred.trials.model.splits import Offer, Reason, Refusal, Split

MOST_LISTED = 3
FRESH_STATE = (
    "make that inside the loop, if no case needs what earlier ones left; else keep the loop"
)
NEXT_STEPS: dict[Reason, str] = {
    "not-passing": "make it pass first; `whyred diagnose` can help",
    "carried": FRESH_STATE,
    "state": FRESH_STATE,
    "shared": "give each case an object of its own, if none needs what earlier ones left",
    "accumulator": "check each result inside the loop, if it does not need the others",
    "seed": "seed inside the loop, from the case's values; then split again",
    "computed": "list the cases in a literal or a constant; then split again",
    "server": RESET_HINT,
    "stopped": "run it again; --budget must cover about four runs of the test",
}


def as_text(split: Split) -> str:
    result, name = split.result, styled(plain(split.test), bold=True)
    notes = [*(result.notes if isinstance(result, Offer) else ()), *split.notes]
    note_rows = [("Note", wrapped(note)) for note in notes]
    took = ("Took", [f"{count(split.trials, 'trial')} in {split.seconds:.1f} s"])
    if isinstance(result, Refusal):
        rows: list[Row] = [
            ("Reason", wrapped(result.message)),
            ("Line", [f"{result.line}   {result.line.code}"]),
            *note_rows,
            ("Next", [NEXT_STEPS[result.reason]] if result.reason in NEXT_STEPS else []),
        ]
        return f"\n{name} {styled('was not split.', colour='yellow')}\n\n{table([*rows, took])}"
    title = styled(f"splits into {count(len(result.cases), 'case')}.", colour="green")
    step = "the patch is verified; --apply writes it"
    if result.fix.applied:
        step = f"the patch is verified and written; review {', '.join(result.fix.patched)}"
    return (
        f"\n{name} {title}\n\n{table([*_rows(result, split.test), *note_rows])}\n\n"
        f"{coloured_diff(result.fix.diff)}\n{table([('Next', [step]), took])}"
    )


def as_document(split: Split) -> dict[str, Any]:
    offer = split.result if isinstance(split.result, Offer) else None
    refusal = split.result if isinstance(split.result, Refusal) else None
    return {
        "format": 1,
        "test": split.test,
        "refusal": refusal
        and {
            "reason": refusal.reason,
            "message": refusal.message,
            "at": str(refusal.line),
            "code": refusal.line.code,
        },
        "loop": offer and str(offer.loop),
        "cases": offer.cases if offer else [],
        "before": offer and msgspec.to_builtins(offer.before),
        "after": offer and msgspec.to_builtins(offer.after),
        "lowers_peak": offer and offer.lowers_peak,
        "fix": offer and {"diff": offer.fix.diff, "verified": True, "applied": offer.fix.applied},
        "notes": [*(offer.notes if offer else ()), *split.notes],
        "trials": split.trials,
        "seconds": round(split.seconds, 2),
    }


def _rows(offer: Offer, test: str) -> list[Row]:
    old, new, cases = offer.before, offer.after, [c.partition("::")[2] for c in offer.cases]
    if len(cases) > MOST_LISTED + 1:
        cases[MOST_LISTED:] = [f"and {len(cases) - MOST_LISTED:,} more"]
    proof = "Each case passes alone, with the values that its iteration had. All pass together in "
    proof += "a fresh process."
    if offer.skipped:
        proof += f" That leaves out {offer.skipped:,} that are skipped, as they were."
    if offer.neighbours:
        proof += f" No new failure in {count(len(offer.neighbours), 'other caller')} of the helper."
    peak = f"{size_in_words(old.peak)} -> {size_in_words(new.peak)}"
    memory = [peak if offer.lowers_peak else f"{peak}: memory did not improve"]
    if offer.grows and not offer.lowers_peak:
        memory += ["to see what holds it:", f"whyred profile {quote(test)}"]
    return [
        ("Loop", [f"{offer.loop}   {offer.loop.code}"]),
        ("Cases", cases),
        ("Proof", wrapped(proof)),
        ("Longest", [f"{duration(old.longest)} -> {duration(new.longest)}"]),
        ("Total", [f"{duration(old.total)} -> {duration(new.total)}"]),
        ("Peak", memory),
    ]
