"""Sparse priors on the weights."""

from .penalties import InverseGamma

__all__ = ["InverseGamma"]
