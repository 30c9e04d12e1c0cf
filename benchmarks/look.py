"""Print the seconds to import torch, to snapshot the state, and to compare it. Needs torch."""

import gc
import sys
import time

import pytest  # noqa: F401  The probe always finds it imported.

sys.path.insert(0, sys.argv[1])  # The probe needs nothing else of whyred.
from probe.state.graph import Graph

began = time.perf_counter()
import torch  # noqa: E402, F401

imported = time.perf_counter()
gc.disable()
graph = Graph("/nowhere")
graph.add_modules(list(sys.modules.items()))
graph.walk()
looked = time.perf_counter()
changed = [holder for holder in graph.holders if not holder.is_unchanged()]
print(imported - began, looked - imported, time.perf_counter() - looked)
