"""The report of a group, and its figures."""
