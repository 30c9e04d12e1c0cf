"""The manual names real flags, its links and settings are valid, and its reference is complete."""

import re
import shlex

import msgspec.inspect
import pytest
from manual import PAGES, blocks, commands
from projects import TOP

from whyred.ci.quarantine.file import read_quarantine
from whyred.core.settings import Settings, read_settings
from whyred.frontends.cli import whyred

REFERENCE = PAGES["reference"].read_text()


def check_arguments(line):
    words, command = shlex.split(line, comments=True)[1:], whyred
    while words and words[0] in getattr(command, "commands", ()):
        command = command.commands[words.pop(0)]
    assert command is not whyred, line
    known = {name for each in command.params for name in each.opts}
    ours = words[: words.index("--")] if "--" in words else words
    assert {word for word in ours if word.startswith("--")} <= known, line


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_their_flags_exist(page):
    inline = re.findall(r"`(whyred [a-z][^`]*)`", PAGES[page].read_text())
    in_blocks = re.findall(r"\bwhyred [a-z][^&\n]*", "\n".join(commands(page)))
    for line in inline + in_blocks:
        check_arguments(re.sub(r"[][]", "", line))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "toml")])
def test_settings_can_be_read(page, tmp_path):
    for block in blocks(page, "toml"):
        (path := tmp_path / "pyproject.toml").write_text(block)
        assert read_quarantine(path) if "[[test]]" in block else read_settings(tmp_path)


@pytest.mark.parametrize("path", [*PAGES.values(), TOP / "CHANGELOG.md"], ids=lambda p: p.stem)
def test_links_lead_somewhere(path):
    for name, anchor in re.findall(r"]\((?!http)([^)#]*)#?([^)]*)\)", path.read_text()):
        target = path.parent / name if name else path
        assert target.exists(), name
        titles = re.findall(r"^#+ (.*)", target.read_text() if anchor else "", re.M)
        slugs = {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles}
        assert not anchor or anchor in slugs, (name, anchor)


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?]\((.*?)\)", PAGES["README"].read_text(), re.M)
    assert sorted(TOP / each for each in listed) == sorted(TOP.glob("docs/**/*.md"))


def test_every_command_and_flag_is_in_the_reference():
    waiting = [("whyred", whyred)]
    for name, command in waiting:
        waiting += [(f"{name} {n}", each) for n, each in getattr(command, "commands", {}).items()]
    assert not [name for name, _ in waiting if f"`{name}" not in re.sub(r"[][]", "", REFERENCE)]
    flags = {flag for _, command in waiting for each in command.params for flag in each.opts}
    documented = set(re.findall(r"--[\w-]+", REFERENCE))
    assert not {flag for flag in flags if flag.startswith("--")} - documented


def setting_names(kind):
    if isinstance(kind, msgspec.inspect.VarTupleType):
        yield from setting_names(kind.item_type)
    for field in getattr(kind, "fields", ()):
        yield field.encode_name
        yield from setting_names(field.type)


def test_every_setting_is_in_the_reference():
    section = REFERENCE.partition("\n## Settings\n")[2].partition("\n## ")[0]
    documented = set(re.findall(r"(?:^|[`.])([\w-]+)(?=[`\]]| = )", section, re.M))
    names = set(setting_names(msgspec.inspect.type_info(Settings)))
    assert {"budget", "window-days", "approvers"} <= names <= documented
