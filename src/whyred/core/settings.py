"""Settings, from `whyred.toml` or `[tool.whyred]` in `pyproject.toml`."""

import hashlib
import os
import re
import tempfile
from pathlib import Path
from typing import Annotated, Any

import msgspec

from whyred.core.errors import UsageError
from whyred.core.files import UNREADABLE, read_text, write_file
from whyred.core.setting_tables import (
    BotRules,
    LogRule,
    MergeRule,
    Positive,
    QuarantineRules,
    SlowRules,
    TriageRules,
)

PROJECT_MARKERS = (
    *("whyred.toml", "pyproject.toml", "pytest.toml", "pytest.ini", ".pytest.ini"),
    *("tox.ini", "setup.cfg", "setup.py", ".git"),
)
REPOSITORY_WIDE = ("db", "trunk", "log_rules", "artifacts", "triage", "quarantine")
SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    python: str | None = None
    budget: str | float = "10m"
    jobs: Positive | None = None
    memory_limit: str | None = None
    fork: bool = True
    mount: bool = True
    overlay_limit: str | None = None
    reset: str | None = None
    pytest_args: tuple[str, ...] = ()
    db: str | None = None
    trunk: str | None = None
    log_rules: tuple[LogRule, ...] = ()
    artifacts: tuple[str, ...] = ("*junit*", "*test*", "*report*", "*result*", "*whyred*")
    triage: TriageRules = TriageRules()
    timeout: str | float | None = None
    retries: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0
    fail_on_flaky: bool = False
    runners: dict[str, str] = {}  # By job, its memory
    slow: SlowRules = SlowRules()
    quarantine: QuarantineRules = QuarantineRules()
    bot: BotRules = BotRules()


def find_project() -> Path:
    """The project of the working folder, else that folder itself."""
    return project_of(Path.cwd()) or Path.cwd()


def project_of(folder: Path) -> Path | None:
    """The nearest folder that looks like a project's top."""
    return _nearest(folder, PROJECT_MARKERS)


def repository_of(project: Path) -> Path:
    """The top of the project's git checkout, or the project itself if it is in none."""
    return _nearest(project, (".git",)) or project


def _nearest(here: Path, markers: tuple[str, ...]) -> Path | None:
    above = [folder for folder in here.parents if not Path.home().is_relative_to(folder)]
    marked = (f for f in (here, *above) if any(os.path.exists(f / m) for m in markers))
    return next(marked, None)


def own_folder(project: Path, *, make: bool = True) -> Path:
    """`.whyred/`, which ignores itself in git; for a read-only checkout, a temporary folder."""
    folder = project / ".whyred"
    if not os.access(folder if folder.exists() else project, os.W_OK):
        name = hashlib.sha256(os.fsencode(f"{Path.home()} {project}")).hexdigest()[:16]
        folder = Path(tempfile.gettempdir(), f"whyred-{name}").resolve()
        folder.mkdir(mode=0o700, exist_ok=True)
        if hasattr(os, "geteuid") and folder.lstat().st_uid != os.geteuid():
            raise UsageError(f"{folder} belongs to another user", "remove it, or set TMPDIR")
    if make and not (folder / ".gitignore").exists():
        write_file(folder / ".gitignore", b"*\n")
    return folder


def read_settings(project: Path) -> Settings:
    """A project in a subfolder takes from the top what concerns the whole repository."""
    settings, top = _settings_in(project), repository_of(project)
    if top == project:
        return settings
    shared, defaults = _settings_in(top), Settings()
    unset = (name for name in REPOSITORY_WIDE if getattr(settings, name) == getattr(defaults, name))
    return msgspec.structs.replace(settings, **{name: getattr(shared, name) for name in unset})


def _settings_in(project: Path) -> Settings:
    own = project / "whyred.toml"
    path = own if own.exists() else project / "pyproject.toml"
    try:
        text = read_text(path)[0] if path.exists() else ""
        if path != own and "whyred" not in text:
            return Settings()
        import tomllib

        document = tomllib.loads(text)
        table = document.get("tool", {}).get("whyred", document if path == own else {})
        settings = msgspec.convert(table, Settings)
    except (OSError, AttributeError, *UNREADABLE) as error:
        tables: dict[str, Any] = {
            "triage": TriageRules,
            "slow": SlowRules,
            "quarantine": QuarantineRules,
        }
        tables |= {"bot.rules[": MergeRule, "bot": BotRules}
        kind = next((each for name, each in tables.items() if f"$.{name}" in str(error)), Settings)
        keys = ", ".join(kind.__struct_encode_fields__)
        raise UsageError(f"cannot use {path}: {error}", f"the settings are {keys}") from None
    if settings.db and "://" not in settings.db:
        settings = msgspec.structs.replace(
            settings, db=str(project / os.path.expanduser(settings.db))
        )
    if settings.python and os.path.exists(project / settings.python):
        return msgspec.structs.replace(settings, python=str(project / settings.python))
    return settings


def parse_duration(value: str | float) -> float:
    """Seconds, from "90s", "1.5m", "1h30m" or a bare number of seconds."""
    text = re.sub(r"(?<=\d),(?=\d{1,2}(?!\d))", ".", str(value).lower().replace(" ", ""))
    part = r"(\d+(?:\.\d+)?)(ms|min|[smhdw]|$)"
    seconds = sum(float(number) * SECONDS[unit] for number, unit in re.findall(part, text))
    if re.sub(part, "", text) or not seconds:
        raise UsageError(f"{value!r} is not a length of time", "write it as 90s, 5m or 1h30m")
    return seconds


def parse_age(text: str) -> float:
    """A bare number would be seconds, and `3m` minutes, which nobody means here."""
    if not text.rstrip().lower().endswith(("h", "d", "w")):
        raise UsageError(f"{text!r} is not an age", "write it in hours, days or weeks, as 90d")
    return parse_duration(text)


def parse_size(value: str) -> int:
    """Bytes, from "512M", "1.5GiB" or "2 GB". As for containers, each unit is a power of two."""
    text = re.sub(r"(?<=\d),(?=\d{1,2}(?!\d))", ".", value.lower().replace(" ", ""))
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([kmgt])(i?b|i)?", text)
    if not (match and (size := int(float(match[1]) * 1024 ** " kmgt".index(match[2])))):
        raise UsageError(f"{value!r} is not an amount of memory", "write it as 512M or 2G")
    return size


def usable_cores() -> int:
    """Within a container's quota, since more trials than that only slow each other down."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cores or 1, round(int(quota) / int(period))))
    except (OSError, ValueError):
        return cores or 1


def usable_memory() -> int:
    """In bytes, within a container's limit."""
    if not hasattr(os, "sysconf"):
        import psutil

        return psutil.virtual_memory().total
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    try:
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return total
