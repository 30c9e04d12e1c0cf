"""Explain exit codes. As in `subprocess`, a negative code is the signal that killed a process."""

import signal
from contextlib import suppress

SHELL_BASE = 128  # A shell reports a command that a signal killed as this plus the signal.
SIGNALS = {
    "SIGABRT": "it aborted, as abort() or a failed C assertion does",
    "SIGALRM": "a timer ran out",
    "SIGBUS": "a bad memory access, often to a mapped file or to full shared memory",
    "SIGFPE": "an arithmetic fault in native code",
    "SIGHUP": "its terminal or session closed",
    "SIGILL": "an illegal instruction, perhaps built for another processor",
    "SIGINT": "an interrupt, as from Ctrl-C",
    "SIGPIPE": "it wrote to a pipe or socket that nobody reads",
    "SIGSEGV": "an invalid memory access in native code",
    "SIGSYS": "a forbidden system call",
    "SIGTERM": "a request to stop",
    "SIGTRAP": "a breakpoint or a trap instruction",
    "SIGXCPU": "it passed its limit on processor time",
    "SIGXFSZ": "it passed its limit on file size",
}
NTSTATUS = {
    0x80000003: "STATUS_BREAKPOINT, a breakpoint",
    0xC0000005: "STATUS_ACCESS_VIOLATION, an invalid memory access",
    0xC0000017: "STATUS_NO_MEMORY, a lack of memory",
    0xC000001D: "STATUS_ILLEGAL_INSTRUCTION, an illegal instruction",
    0xC0000094: "STATUS_INTEGER_DIVIDE_BY_ZERO, a division by zero in native code",
    0xC00000FD: "STATUS_STACK_OVERFLOW, a stack overflow",
    0xC0000135: "STATUS_DLL_NOT_FOUND, a missing DLL",
    0xC000013A: "STATUS_CONTROL_C_EXIT, an interrupt from Ctrl-C",
    0xC0000142: "STATUS_DLL_INIT_FAILED, a DLL that could not start",
    0xC0000374: "STATUS_HEAP_CORRUPTION, a corrupt heap",
    0xC0000409: "STATUS_STACK_BUFFER_OVERRUN, a fast failure such as abort()",
}
# A status is tied only to the signals that people mistake it for: 1 and 2 are just errors.
MISTAKEN = ("SIGABRT", "SIGKILL", "SIGSEGV", "SIGTERM")


def signal_of(code: int | None) -> str | None:
    """Return the name of the signal that this code stands for, if any."""
    if code is None or not 0 < -code < SHELL_BASE:
        return None
    with suppress(ValueError):
        return signal.Signals(-code).name
    first, last = getattr(signal, "SIGRTMIN", 0), getattr(signal, "SIGRTMAX", 0)
    return f"SIGRTMIN+{-code - first}" if first < -code < last else f"signal {-code}"


def brief(code: int) -> str:
    if name := signal_of(code):
        return f"{code} ({name})"
    return f"exit {code}" if 0 <= code < 1 << 30 else f"exit 0x{code % 2**32:08X}"


def explain(code: int, *, relayed: bool = False) -> str:
    """Explain the code. It is `relayed` if we saw the matching signal kill a descendant."""
    if name := signal_of(code):
        return f"killed by {name}" + (f": {SIGNALS[name]}" if name in SIGNALS else "")
    if (status := code % 2**32) >= 1 << 31:  # Some tools print these as negative numbers.
        return f"Windows ended it with {NTSTATUS.get(status, f'the status 0x{status:08X}')}"
    if code == 0:
        return "an ordinary exit, with success"
    ordinary, number = f"an ordinary exit with status {code}", code - SHELL_BASE
    if relayed:
        real = signal_of(-number)
        return f"{ordinary} = 128 + {number}: a shell's report of the real {real} of its command"
    if 0 < number < 32:
        return (
            f"{ordinary}; no signal killed it, but a shell gives 128 + {number} "
            f"when {signal_of(-number)} has killed its command"
        )
    if (name := signal_of(code - 256)) in MISTAKEN:
        return f"{ordinary}, which is what sys.exit({code - 256}) gives; it is not {name}"
    if (name := signal_of(-code)) in MISTAKEN:
        return f"{ordinary}; no signal killed it, and {name} would give {-code}"
    return ordinary
