"""Write the code that saves and restores each kind of state."""

import ast
import re
from typing import NamedTuple

from whyred.core.code.source import Source
from whyred.trials.model.state import Change

LOGGING_SWITCH = "_disable"


class Undo(NamedTuple):
    save: str | None  # An expression, whose value is then `saved`
    restore: str  # Statements
    call: tuple[str, ...] = ()  # The restore as a function and arguments that are evaluated early


def owner_of(change: Change, source: Source) -> str | None:
    """Return an expression for the object that holds the change, if the file can name it."""
    if "[<" in change.owner or change.root_kind == "process":
        return None
    if change.root_kind == "module":
        return source.refer(change.root, change.path)
    return change.owner


def attribute_of(change: Change, source: Source) -> tuple[str, str] | None:
    """If the changed object is an attribute, return code for its parent and its name."""
    if not (found := re.fullmatch(r"(.*)\.(\w+)", change.path)) or "[<" in change.path:
        return None
    path, name = found.groups()
    above = source.refer(change.root, path) if change.root_kind == "module" else change.root + path
    return above, name


def reading(change: Change, owner: str, source: Source) -> str:
    """Return an expression for the changed item's or attribute's value."""
    assert change.key
    if change.kind != "attribute":
        return f"{owner}[{source.quoted(change.key)}]"
    if change.is_descriptor:
        return f"vars({owner})[{source.quoted(change.key)}]"
    name = str(ast.literal_eval(change.key))
    return (
        source.refer(change.root, f".{name}")
        if is_own_global(change, source)
        else f"{owner}.{name}"
    )


def undo_for(change: Change, source: Source) -> Undo | None:
    if change.kind == "setting":
        return _setting(change, source)
    if change.kind == "file":
        return None
    if not (owner := owner_of(change, source)):
        return None
    if change.kind == "attribute" and change.key:
        return _attribute(change, owner, source)
    if change.kind in ("item", "environment", "module") and change.key:
        return _item(change, owner, source)
    if change.method:
        return Undo(None, f"{owner}.{change.method}()", (f"{owner}.{change.method}",))
    if change.kind == "generator":
        return _generator(change, owner, source)
    was_written = change.before.rpartition(" at ")[0] != change.after.rpartition(" at ")[0]
    truncation = f"\n{owner}.truncate()" if was_written else ""
    whole = {
        "list": (f"list({owner})", f"{owner}[:] = saved"),
        "deque": (f"list({owner})", f"{owner}.clear()\n{owner}.extend(saved)"),
        "set": (f"set({owner})", f"{owner}.clear()\n{owner}.update(saved)"),
        "buffer": (f"{source.refer('copy')}.copy({owner})", f"{owner}[:] = saved"),
        "variable": (f"{owner}.set({owner}.get(None))", f"{owner}.reset(saved)"),
        "lock": (None, f"{owner}.release()"),
        "database": (None, f"{owner}.rollback()"),
        "stream": (f"{owner}.tell()", f"{owner}.seek(saved){truncation}"),
    }
    mapping = (f"dict({owner})", f"{owner}.clear()\n{owner}.update(saved)")
    found = (whole | {"item": mapping, "dict": mapping}).get(change.kind)
    return Undo(*found) if found else None


def undo_for_file(change: Change, root: str, source: Source) -> Undo | None:
    name = change.name.removeprefix("file ")
    path_class = source.refer("pathlib", ".Path")
    if name.startswith("~/"):
        path = f"({path_class}.home() / {source.quoted(repr(name[2:]))})"
    elif change.file.startswith(root):
        up = source.path.count("/")
        path = f"({path_class}(__file__).parents[{up}] / {source.quoted(repr(name))})"
    else:
        temporary = f"{source.refer('tempfile')}.gettempdir()"
        path = f"{path_class}({temporary}, {source.quoted(repr(name.rpartition('/')[2]))})"
    if not change.was_absent:
        return Undo(f"{path}.read_bytes()", f"{path}.write_bytes(saved)")
    if change.after == "<folder>":
        remove = f"{source.refer('shutil')}.rmtree"
        return Undo(None, f"{remove}({path}, ignore_errors=True)")
    return Undo(None, f"{path}.unlink(missing_ok=True)")


def is_own_global(change: Change, source: Source) -> bool:
    return change.root_kind == "module" and not change.path and source.is_module(change.root)


def _attribute(change: Change, owner: str, source: Source) -> Undo:
    assert change.key
    key, name = source.quoted(change.key), ast.literal_eval(change.key)
    if name == LOGGING_SWITCH and change.root == "logging":
        logging = source.refer("logging")
        call = f"{logging}.disable", f"{logging}.root.manager.disable"
        return Undo(call[1], f"{call[0]}(saved)", call)
    if name == "level" and (change.root == "logging" or "log" in change.owner.lower()):
        return Undo(
            f"{owner}.level", f"{owner}.setLevel(saved)", (f"{owner}.setLevel", f"{owner}.level")
        )
    if is_own_global(change, source) and not change.was_absent:
        return Undo(name, f"globals()[{key}] = saved", ("globals().update", f"{name}={name}"))
    if change.was_absent:
        restore = f"if {key} in vars({owner}):\n    del {owner}.{name}"
        return Undo(None, restore, ("delattr", owner, key))
    value = reading(change, owner, source)
    return Undo(value, f"{owner}.{name} = saved", ("setattr", owner, key, value))


def _item(change: Change, owner: str, source: Source) -> Undo:
    assert change.key
    key = source.quoted(change.key)
    if not change.was_absent:
        return Undo(f"{owner}[{key}]", f"{owner}[{key}] = saved")
    restore = f"{owner}.pop({key}, None)"
    package, _, name = str(ast.literal_eval(change.key)).rpartition(".")
    if change.kind != "module" or not package:
        return Undo(None, restore, (f"{owner}.pop", key, "None"))
    package, name = (source.quoted(repr(text)) for text in (package, name))
    return Undo(None, f"if {restore}:\n    vars({owner}[{package}]).pop({name}, None)")


def _generator(change: Change, owner: str, source: Source) -> Undo:
    if change.root.startswith("numpy.random") or "bit_generator" in change.owner:
        owner = source.refer("numpy") + ".random" if change.origin == "library" else owner
        get, put = f"{owner}.get_state()", f"{owner}.set_state"
    else:
        owner = source.refer("random") if change.root == "random" else owner
        get, put = f"{owner}.getstate()", f"{owner}.setstate"
    return Undo(get, f"{put}(saved)", (put, get))


def _setting(change: Change, source: Source) -> Undo:
    module = source.refer(change.root)
    get, put = (
        re.sub(rf"\b{change.root}\.", f"{module}.", c) for c in (change.getter, change.setter)
    )
    if change.name == "umask":  # It can only be read by setting it.
        get = f"{module}.umask({change.before})"
    if not get:
        return Undo(None, put, (put.removesuffix("()"),))
    call = re.fullmatch(r"([\w.]+)\((?:(.*), )?saved\)", put)
    return Undo(
        get if "saved" in put else None, put, (*filter(None, call.groups()), get) if call else ()
    )
