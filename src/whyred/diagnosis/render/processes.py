"""The report's rows for the victim's processes. Their secrets are already masked."""

from collections import Counter
from textwrap import wrap

from whyred.core.text import WIDTH, Row, wrapped
from whyred.diagnosis.document import EndingEntry, ProcessEntry
from whyred.exits import codes
from whyred.trials.model.processes import THE_TEST, Descendant, Ending, Place

MOST_PROCESSES, MOST_THREADS, MOST_LINES = 6, 4, 2
ROOM = WIDTH - 11
INDENT = "  "


def process_entry(process: Descendant) -> ProcessEntry:
    place = process.places[0] if process.places else Place()
    return ProcessEntry(
        command=process.command,
        exit_code=process.exit_code,
        signal=codes.signal_of(process.exit_code),
        explanation=process.explanation,
        died_first=process.died_first,
        killed_by=process.killed_by,
        error=process.error,
        hung=process.hung,
        state=place.waits,
        at=str(place.lines[0]) if place.lines else None,
        stack=process.stack,
    )


def ending_entry(ending: Ending) -> EndingEntry:
    tally = ending.outcome, ending.runs, round(ending.runs / ending.out_of, 3)
    if process := ending.process:
        signal = codes.signal_of(process.exit_code)
        return EndingEntry(*tally, process.command, process.exit_code, signal, process.hung)
    return EndingEntry(*tally)


def rows(processes: tuple[Descendant, ...], endings: tuple[Ending, ...]) -> list[Row]:
    # A process that a fixture stops, or that exits cleanly, is only counted.
    is_hang = any(process.hung for process in processes)
    ranked = sorted(
        (n for n, process in enumerate(processes) if _is_of_interest(process, is_hang)),
        key=lambda n: not (processes[n].died_first or processes[n].hung or processes[n].is_pytest),
    )[:MOST_PROCESSES]
    shown = [process for n, process in enumerate(processes) if n in ranked]
    rest = [process for n, process in enumerate(processes) if n not in ranked]
    found = [(_label(process), _lines(process)) for process in shown]
    if first := next((process for process in shown if process.died_first), None):
        text = f"{_name(first)} died first. What went wrong later may only follow from that."
        found.append(("First", wrapped(text)))
    found.append(("Others" if shown else "Started", wrapped(_summary(rest))))
    found.append(("Endings", list(map(_ending_line, endings))))
    return found


def _is_of_interest(process: Descendant, is_hang: bool) -> bool:
    if process.died or process.hung or process.is_pytest:
        return True
    if is_hang and process.running:
        return True
    is_in_users_code = any(place.lines for place in process.places)
    return bool(process.places) and (is_in_users_code or process.killed_by not in (None, THE_TEST))


def _label(process: Descendant) -> str:
    return "Hung" if process.hung else "Died" if process.died else "Process"


def _name(process: Descendant) -> str:
    return "pytest's own process" if process.is_pytest else _cut(process.command, ROOM - 20)


def _lines(process: Descendant) -> list[str]:
    first, *others = process.places or [Place()]
    if process.exit_code is not None and process.died:
        title = codes.brief(process.exit_code)
        details = [] if process.is_pytest else wrap(process.explanation, ROOM - len(INDENT))
        details += wrap(process.error or "", ROOM - len(INDENT), max_lines=2, placeholder="...")
        details += _place(first)
    else:
        title = ""
        seen = first.waits if process.hung or not first.waits else f"last seen: it {first.waits}"
        details = [*filter(None, [seen]), *_place(first)]
        for place in [place for place in others if place.lines][:MOST_THREADS]:
            details += [f"another thread {place.waits or 'is'}", *_place(place)]
        if not process.is_pytest:
            details += wrap(process.explanation, ROOM - len(INDENT))
    return [f"{_name(process)}   {title}".rstrip(), *(INDENT + line for line in details)]


def _place(place: Place) -> list[str]:
    lines = [f"in {place.native}"] if place.native else []
    for index, line in enumerate(place.lines[:MOST_LINES]):
        lines.append(f"called from {line}" if index else f"at {line}   {line.code}".rstrip())
    return list(map(_cut, lines))


def _summary(processes: list[Descendant]) -> str:
    def fate(process: Descendant) -> str:
        if process.hung:
            return "hung"
        if process.killed_by:
            return f"stopped by {_cut(process.killed_by, 40)}"
        if process.exit_code is None:
            return "still running" if process.running else "with an ending that we missed"
        return f"with {codes.brief(process.exit_code)}"

    if not processes:
        return ""
    fates = Counter(map(fate, processes))
    total = f"{len(processes):,} process{'es' if processes[1:] else ''}"
    if len(fates) == 1:
        return f"{total}, {next(iter(fates))}"
    return f"{total}: {', '.join(f'{n} {fate}' for fate, n in fates.most_common())}"


def _ending_line(ending: Ending) -> str:
    line = f"{ending.runs} of {ending.out_of} runs ({ending.runs / ending.out_of:.0%})"
    line += f"   {ending.outcome}"
    if process := ending.process:
        how = "hung" if process.hung else codes.brief(process.exit_code or 0)
        line += f"   {how} from {process.command}"
    return _cut(line, ROOM)


def _cut(text: str, room: int = ROOM - len(INDENT)) -> str:
    text = " ".join(text.splitlines())
    return text if len(text) <= room else f"{text[: room - 3]}..."
