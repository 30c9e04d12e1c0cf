"""Select a locale for trials, and build it from the system's sources if it is not installed."""

import shutil
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

ASCII = "C"


def variables(locale: str, workspace: Path) -> dict[str, str] | None:
    """Return the variables that select the locale, or None if it is not available."""
    if locale == ASCII:  # Python would otherwise switch to UTF-8 in this locale.
        return {"LC_ALL": locale, "PYTHONUTF8": "0"}
    if _normal(locale) in _installed():
        return {"LC_ALL": locale}
    folder = workspace / "locales"
    return {"LC_ALL": locale, "LOCPATH": str(folder)} if _build(locale, folder) else None


@cache
def _installed() -> set[str]:
    with suppress(OSError):
        listing = subprocess.run(["locale", "-a"], capture_output=True, check=False).stdout
        return set(map(_normal, listing.decode(errors="replace").split()))
    return set()


def _normal(locale: str) -> str:
    return locale.lower().replace("-", "")


def _build(locale: str, folder: Path) -> bool:
    language, _, encoding = locale.partition(".")
    is_plain = f"{language}{encoding}".replace("_", "").replace("-", "").isalnum()
    if is_plain and not (folder / locale).exists() and shutil.which("localedef"):
        folder.mkdir(exist_ok=True)
        draft = folder / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        command = ["localedef", f"--inputfile={language}", f"--charmap={encoding}", str(draft)]
        if not subprocess.run(command, capture_output=True, check=False).returncode:
            draft.rename(folder / locale)
    return is_plain and (folder / locale).exists()
