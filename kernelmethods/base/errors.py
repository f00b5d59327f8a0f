"""Errors that callers may want to tell apart."""


class ConvergenceError(ValueError):
    """A problem has no solution that float64 can find. The message names the cause and a remedy."""


class TooSlowError(ConvergenceError):
    """The solver gave up after a number of steps that no sound problem needs."""


class BudgetError(ValueError, AttributeError):
    """What was asked for needs more than the memory budget. `hasattr` takes it as a no."""
