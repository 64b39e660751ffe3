"""The only layer that unpacks MNE's objects for the solver and builds them from its answer."""
