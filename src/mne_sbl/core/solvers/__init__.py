"""How to search: one file a solver, one registry of their names, and one loop that runs them."""
