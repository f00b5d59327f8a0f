"""Kernel ridge regression: its linear systems, and what leave-one-out says about them."""
