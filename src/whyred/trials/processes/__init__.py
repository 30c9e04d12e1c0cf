"""Start, follow and measure the processes of trials."""
