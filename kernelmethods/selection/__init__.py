"""Held-out scores, and searches for the parameters with the best ones."""

from kernelmethods.selection.annealing import AnnealingSearch
from kernelmethods.selection.cross_validation import cross_validate
from kernelmethods.selection.forward import ForwardSelection
from kernelmethods.selection.genetic import GeneticSearch
from kernelmethods.selection.gradient import GradientSearch
from kernelmethods.selection.least_loss import LeastLoss
from kernelmethods.selection.permutation import permutation_test
from kernelmethods.selection.search import EdgeWarning, GridSearch, RandomSearch
from kernelmethods.selection.tuning import TunedModel, tune

__all__ = [
    "AnnealingSearch",
    "EdgeWarning",
    "ForwardSelection",
    "GeneticSearch",
    "GradientSearch",
    "GridSearch",
    "LeastLoss",
    "RandomSearch",
    "TunedModel",
    "cross_validate",
    "permutation_test",
    "tune",
]
