"""Further analyses, each a thin layer on a fit."""
