"""Running trials: processes, private files, time limits. `executor.Lab` is the one door."""
