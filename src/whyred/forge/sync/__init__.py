"""Pull what a forge knows of CI into the history."""
