"""Searches for one variance a column that work from cached columns of ΦᵀΦ."""
