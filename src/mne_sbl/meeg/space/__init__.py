"""Where sources can be: the grid, its lead field, its anatomy and the components on it."""
