"""Automatic set-up: from data to a fitted model and a report."""

from kernelmethods.selection.tuning.tuner import TunedModel, tune

__all__ = ["TunedModel", "tune"]
