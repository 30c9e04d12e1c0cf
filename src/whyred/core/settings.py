"""Read the settings from `whyred.toml`, or from `[tool.whyred]` in `pyproject.toml`."""

import hashlib
import os
import re
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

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

PYTEST_FILES = "pytest.toml", "pytest.ini", ".pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg"
PROJECT_MARKERS = "whyred.toml", *PYTEST_FILES, "setup.py", ".git"
REPOSITORY_WIDE = ("db", "trunk", "log_rules", "artifacts", "triage", "quarantine")
_TABLES: dict[str, Any] = {"triage": TriageRules, "slow": SlowRules, "quarantine": QuarantineRules}
_TABLES |= {"bot.rules[": MergeRule, "bot": BotRules}  # As msgspec's errors spell their paths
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
    copy_servers: tuple[str, ...] = ()
    copy_limit: str = "1G"
    build: str | None = None
    runner: Literal["pytest", "unittest", "django"] | None = None
    pytest_args: tuple[str, ...] = ()
    db: str | None = None
    trunk: str | None = None
    log_rules: tuple[LogRule, ...] = ()
    artifacts: tuple[str, ...] = ("*junit*", "*test*", "*report*", "*result*", "*whyred*")
    triage: TriageRules = TriageRules()
    timeout: str | float | None = None
    retries: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0
    fail_on_flaky: bool = False
    runners: dict[str, str] = {}  # The memory of each job's machine
    slow: SlowRules = SlowRules()
    quarantine: QuarantineRules = QuarantineRules()
    bot: BotRules = BotRules()


def find_project() -> Path:
    """Return the project that holds the working folder, or else that folder itself."""
    return project_of(Path.cwd()) or Path.cwd()


def project_of(folder: Path) -> Path | None:
    """Return the nearest folder, from this one upward, that looks like a project's root."""
    return _nearest(folder, PROJECT_MARKERS)


def repository_of(project: Path) -> Path:
    """Return the root of the project's git checkout, or the project itself if it is in none."""
    return _nearest(project, (".git",)) or project


def _nearest(here: Path, markers: tuple[str, ...]) -> Path | None:
    above = [folder for folder in here.parents if not Path.home().is_relative_to(folder)]
    marked = (f for f in (here, *above) if any(os.path.exists(f / m) for m in markers))
    return next(marked, None)


def own_folder(project: Path, *, make: bool = True) -> Path:
    """Return `.whyred/`, which git ignores, or a temporary folder if the project is read-only."""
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
    """Read a project's settings. One in a subfolder inherits the repository-wide settings."""
    settings, top = _settings_in(project), repository_of(project)
    if top == project:
        return settings
    shared, defaults = _settings_in(top), Settings()
    unset = (name for name in REPOSITORY_WIDE if getattr(settings, name) == getattr(defaults, name))
    return replace(settings, **{name: getattr(shared, name) for name in unset})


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
        kind = next((each for name, each in _TABLES.items() if f"$.{name}" in str(error)), Settings)
        keys = ", ".join(kind.__struct_encode_fields__)
        raise UsageError(f"cannot use {path}: {error}", f"the settings are {keys}") from None
    if settings.db and "://" not in settings.db:
        settings = replace(settings, db=str(project / os.path.expanduser(settings.db)))
    if settings.python and os.path.exists(project / settings.python):
        return replace(settings, python=str(project / settings.python))
    return settings


def parse_duration(value: str | float) -> float:
    """Parse "90s", "1.5m", "1h30m" or a bare number as seconds."""
    text = _compact(str(value))
    part = r"(\d+(?:\.\d+)?)(ms|min|[smhdw]|$)"
    seconds = sum(float(number) * SECONDS[unit] for number, unit in re.findall(part, text))
    if re.sub(part, "", text) or not seconds:
        raise UsageError(f"{value!r} is not a length of time", "write it as 90s, 5m or 1h30m")
    return seconds


def parse_age(text: str) -> float:
    """Parse hours, days or weeks as seconds. Refuse `3m`, which is likely meant as months."""
    if not text.rstrip().lower().endswith(("h", "d", "w")):
        raise UsageError(f"{text!r} is not an age", "write it in hours, days or weeks, as 90d")
    return parse_duration(text)


def parse_size(value: str) -> int:
    """Parse "512M", "1.5GiB" or "2 GB" as bytes. As in Docker, each unit is a power of two."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([kmgt])(i?b|i)?", _compact(value))
    if not (match and (size := int(float(match[1]) * 1024 ** " kmgt".index(match[2])))):
        raise UsageError(f"{value!r} is not an amount of memory", "write it as 512M or 2G")
    return size


def _compact(amount: str) -> str:
    """Rewrite an amount such as "1,5 GB" as "1.5gb"."""
    return re.sub(r"(?<=\d),(?=\d{1,2}(?!\d))", ".", amount.lower().replace(" ", ""))


def usable_cores() -> int:
    """Return the number of cores, within a container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cores or 1, round(int(quota) / int(period))))
    except (OSError, ValueError):
        return cores or 1


def usable_memory() -> int:
    """Return the bytes of memory, within a container's limit."""
    if not hasattr(os, "sysconf"):
        import psutil

        return psutil.virtual_memory().total
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    try:
        return min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        return total
