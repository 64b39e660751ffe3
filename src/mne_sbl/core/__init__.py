"""Sparse Bayesian learning on arrays, with NumPy and SciPy only."""
