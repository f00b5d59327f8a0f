"""Smoothing kernels, their sums, bounds, and rules for the bandwidth."""
