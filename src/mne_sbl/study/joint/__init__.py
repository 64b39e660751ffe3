"""Fit a group as one model, in passes over its people."""
