"""Says why a test fails, and proves it by experiment. The command line is the public surface."""

__version__ = "0.2.0"
