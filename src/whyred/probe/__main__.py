"""The script that starts the probe, in a Python where whyred need not be installed."""

import importlib
import importlib.machinery
import os
import sys
from types import ModuleType

if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry not in (here, os.path.realpath(here))]
    # The package gets a private name, since the project under test may be whyred itself.
    package = sys.modules["_whyred_probe"] = ModuleType("_whyred_probe")
    package.__path__ = [here]
    loader = importlib.machinery.SourceFileLoader(package.__name__, f"{here}/__init__.py")
    loader.exec_module(package)
    importlib.import_module("_whyred_probe.start").main()
