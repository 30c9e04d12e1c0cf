"""Running trials: processes, private files, time limits. `lab.Lab` is the one door."""
