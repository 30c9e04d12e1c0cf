"""Read the files that a test run leaves behind, and recover the order in which its tests ran."""

from whyred.reports.logged_run import guess_victim, recall
from whyred.reports.reading import read_report
from whyred.reports.results import Report

__all__ = ["Report", "guess_victim", "read_report", "recall"]
