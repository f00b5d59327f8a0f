"""The parts of the bootstrap: data, its smoothed distribution, statistics and intervals."""
