"""Test ids, as pytest spells them."""

Order = tuple[str, ...]


def file_of(test: str) -> str:
    return test.partition("::")[0]


def function_of(test: str) -> str:
    return test.partition("[")[0]


def junit_names(test: str) -> tuple[str, str]:
    """The class name and the name, by pytest's own mangling, which cannot be inverted."""
    path, colons, rest = test.partition("::")
    function, bracket, parameters = rest.partition("[")
    names = function.split("::") if colons else []
    *classes, name = [path.removesuffix(".py").replace("/", "."), *names]
    return ".".join(classes), name + bracket + parameters


def files_of(order: Order) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(file_of, order)))


def identity(test: str) -> str:
    """The same for pytest's id and for the class name and name that JUnit XML makes of it."""
    head, bracket, parameters = test.partition("[")
    head = head.removeprefix("./").replace(".py::", ".", 1).removesuffix(".py")
    return head.replace("/", ".").replace("::", ".") + bracket + parameters
