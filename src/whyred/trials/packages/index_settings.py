"""Give uv the index that the user has set for pip, for Poetry or in a requirements file.

uv reads its own settings, and they count for more. The others reach it in variables, so that no
password is written to a file or shown in a list of processes.
"""

import configparser
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from whyred.core.files import UNREADABLE, read_text
from whyred.reports.packages.requirements import sources, table
from whyred.trials.packages.project import PYPROJECT, ProjectFiles

Options = dict[str, str]  # By pip's name for each
LISTS = ("extra-index-url", "find-links", "trusted-host")
VARIABLES = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_INDEX",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
TRUE = ("1", "true", "yes", "on")
POETRY_LOGIN = "POETRY_HTTP_BASIC_"
_OPTION = re.compile(r"^\s*(--[a-z-]+|-[if])(?:[ \t=]+(\S+))?", re.M)
_SHORT = {"-i": "index-url", "-f": "find-links"}


class IndexSettings(NamedTuple):
    variables: dict[str, str]
    flags: list[str]
    own_indexes: dict[str, str]  # For the packages that the project takes from one index only


def index_settings(files: ProjectFiles, prefix: Path, given: Mapping[str, str]) -> IndexSettings:
    pyprojects = [_toml(path) for path in files.texts if path.name == PYPROJECT]
    options = _of_pip(prefix, given)
    for more in (*_of_requirement_files(files), *map(_of_poetry, pyprojects)):
        for name, value in more.items():
            options[name] = f"{options.get(name, '')} {value}" if name in LISTS else value
    uv_options = _of_uv(files, given)
    options = {name: value.strip() for name, value in options.items() if name not in uv_options}
    # pip passes over a folder that is missing, and uv does not.
    links = (each for each in options.get("find-links", "").split() if _may_exist(each))
    options["find-links"] = ",".join(links)
    variables = {VARIABLES[name]: " ".join(value.split()) for name, value in options.items()
                 if name in VARIABLES and value and VARIABLES[name] not in given}  # fmt: skip
    for name, value in given.items():
        if name.startswith(POETRY_LOGIN):
            variables[name.replace(POETRY_LOGIN, "UV_INDEX_")] = value
    if "UV_INDEX" in variables and "index-strategy" not in uv_options:
        variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # As pip and Poetry choose
    flags = ["--no-index"] if options.get("no-index", "").lower() in TRUE else []
    # `uv pip` itself does not read this variable.
    if ":all:" in options.get("only-binary", "") or given.get("UV_NO_BUILD", "").lower() in TRUE:
        flags.append("--no-build")
    own = {name: url for each in pyprojects for name, url in _own_indexes(each)}
    return IndexSettings(variables, flags, own)


def _of_pip(prefix: Path, given: Mapping[str, str]) -> Options:
    home, named = Path(given.get("HOME") or Path.home()), given.get("PIP_CONFIG_FILE")
    shared = [*given.get("XDG_CONFIG_DIRS", "/etc/xdg").split(":"), given.get("PROGRAMDATA")]
    own = [home / "Library/Application Support", _config_home(given), given.get("APPDATA")]
    folders = [*(Path(each, "pip") for each in shared if each), Path("/etc")]
    if not (named and os.path.exists(named)):
        folders += [home / ".pip", *(Path(each, "pip") for each in own if each)]
    paths = [folder / name for folder in (*folders, prefix) for name in ("pip.conf", "pip.ini")]
    parser = configparser.RawConfigParser()
    for path in [] if named == os.devnull else [*paths, *([Path(named)] if named else [])]:
        with suppress(OSError, ValueError, configparser.Error):
            parser.read_string(read_text(path)[0])
    sections = filter(parser.has_section, ("global", "install"))
    items = [item for section in sections for item in parser.items(section)]
    items += [(name[4:], value) for name, value in given.items() if name.startswith("PIP_")]
    return {name.lower().replace("_", "-"): value for name, value in items if value}


def _of_requirement_files(files: ProjectFiles) -> Iterator[Options]:
    for path, text in files.texts.items():
        for flag, value in _OPTION.findall(text) if path in files.requirements else ():
            name, value = _SHORT.get(flag, flag[2:]), os.path.expandvars(value or "true")
            if name == "find-links" and "://" not in value:
                value = (path.parent / value).as_uri()
            if name in ("index-url", "no-index", "only-binary", *LISTS):
                yield {name: value}


def _of_poetry(pyproject: dict[str, Any]) -> Options:
    """A primary source takes the place of the public index."""
    listed = [each for each in _listed(pyproject, "poetry", "source") if "url" in each]
    used = [each for each in listed if each.get("priority") != "explicit"]
    primary = [each for each in used if each.get("priority", "primary") in ("primary", "default")]
    others = " ".join(_named(each) for each in used if each not in primary[:1])
    first = {"index-url": _named(primary[0])} if primary else {}
    return first | ({"extra-index-url": others} if others else {})


def _own_indexes(pyproject: dict[str, Any]) -> Iterator[tuple[str, str]]:
    indexes = [*_listed(pyproject, "uv", "index"), *_listed(pyproject, "poetry", "source")]
    by_name = {str(each.get("name")): _named(each) for each in indexes if "url" in each}
    for name, source in sources(pyproject):
        if index := by_name.get(str(source.get("index") or source.get("source") or "")):
            yield name, index


def _named(index: dict[str, Any]) -> str:
    """By its name, uv finds an index's credentials."""
    return f"{index['name']}={index['url']}" if "name" in index else str(index["url"])


def _of_uv(files: ProjectFiles, given: Mapping[str, str]) -> set[str]:
    """Return the options that uv's own settings decide."""
    folders = [*files.folders, _config_home(given) / "uv", Path("/etc/uv")]
    tables = [_toml(folder / "uv.toml") for folder in folders]
    tables += [table(_toml(folder / PYPROJECT), "tool", "uv") for folder in files.folders]
    if named := given.get("UV_CONFIG_FILE"):
        tables = [_toml(Path(named))]
    keys = {name[3:].lower().replace("_", "-") for name in given if name.startswith("UV_")}
    keys |= {"extra-index-url"} if "index" in keys else set()
    for each in (*tables, *(table(each, "pip") for each in tables)):
        keys |= each.keys()
        for index in map(table, each["index"] if isinstance(each.get("index"), list) else ()):
            if index.get("default") or not index.get("explicit"):
                keys.add("index-url" if index.get("default") else "extra-index-url")
    keys |= {"index-url"} if "default-index" in keys else set()
    return keys | ({"extra-index-url", "no-index"} if "index-url" in keys else set())


def _config_home(given: Mapping[str, str]) -> Path:
    return Path(given.get("XDG_CONFIG_HOME") or Path(given.get("HOME") or Path.home(), ".config"))


def _listed(pyproject: dict[str, Any], tool: str, key: str) -> list[dict[str, Any]]:
    found = table(pyproject, "tool", tool).get(key)
    return list(map(table, found)) if isinstance(found, list) else []


def _may_exist(link: str) -> bool:
    return "://" in link or os.path.exists(link)


def _toml(path: Path) -> dict[str, Any]:
    with suppress(OSError, *UNREADABLE):
        return tomllib.loads(read_text(path)[0])
    return {}
