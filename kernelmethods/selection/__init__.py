"""Held-out scores, and searches for the parameters with the best ones."""

from kernelmethods.selection.cross_validation import cross_validate
from kernelmethods.selection.search import GridSearch

__all__ = ["GridSearch", "cross_validate"]
