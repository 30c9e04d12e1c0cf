"""A standalone script that prints this interpreter's version, packages and plugins as JSON."""

import json
import sys
from importlib.metadata import distributions

if __name__ == "__main__":
    found = {str(each.metadata["Name"]): each for each in reversed(list(distributions()))}
    names = sorted(found, key=str.lower)
    plugins = [n for n in names if any(e.group == "pytest11" for e in found[n].entry_points)]
    inventory = {
        "python": sys.version.split()[0],
        "implementation": sys.implementation.name,
        "packages": {name: str(found[name].version) for name in names},
        "plugins": {name: str(found[name].version) for name in plugins},
    }
    print(json.dumps(inventory))
