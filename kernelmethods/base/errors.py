"""Errors that callers may want to tell apart."""


class ConvergenceError(ValueError):
    """A problem has no solution that float64 can find. The message names the cause and a remedy."""
