"""Figures. Each function draws on `ax`, or on a new figure, and returns the axes."""

import importlib.util

if importlib.util.find_spec("matplotlib") is None:
    raise ImportError("Figures need matplotlib. Install it, or this package's extra 'plot'.")

from kernelmethods.plot.distributions import (
    bootstrap_distribution,
    density,
    inversion_fit,
    inversion_solution,
    sensitivity,
)
from kernelmethods.plot.models import decision_regions, fitted_curve, predicted_against_measured
from kernelmethods.plot.searches import heat_map, search_progress, selection_path, validation_curve
from kernelmethods.plot.style import COLOURS

__all__ = [
    "COLOURS",
    "bootstrap_distribution",
    "decision_regions",
    "density",
    "fitted_curve",
    "heat_map",
    "inversion_fit",
    "inversion_solution",
    "predicted_against_measured",
    "search_progress",
    "selection_path",
    "sensitivity",
    "validation_curve",
]
