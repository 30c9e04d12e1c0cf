"""Set the conditions of a trial: seeds, the clock, timing, a neighbour, ballast."""
