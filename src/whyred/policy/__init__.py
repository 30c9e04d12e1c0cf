"""Pure rules over the history: no I/O, so that every caller gets the same answer."""
