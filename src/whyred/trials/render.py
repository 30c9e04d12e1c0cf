"""Format the environment for a bug report."""

from typing import Any

from whyred.core.text import count, table


def as_text(facts: dict[str, Any]) -> str:
    def pins(key: str) -> list[str]:
        return [f"{name}=={version}" for name, version in facts[key].items()] or ["none"]

    machine = f"{count(facts['cores'], 'core')}, {facts['memory_bytes'] / 2**30:.1f} GiB of memory"
    rows = [
        ("whyred", [facts["whyred"]]),
        ("Python", [f"{facts['python']} ({facts['implementation']}) at {facts['executable']}"]),
        ("pytest", [facts["pytest"] or "not installed"]),
        ("Plugins", pins("plugins")),
        ("Platform", [facts["platform"]]),
        ("Machine", [machine]),
        ("Accelerators", facts["accelerators"] or ["none"]),
        (
            "Variables",
            [f"{name}={value}" for name, value in facts["variables"].items()] or ["none"],
        ),
        ("Packages", pins("packages")),
    ]
    return table(rows, width=14)
