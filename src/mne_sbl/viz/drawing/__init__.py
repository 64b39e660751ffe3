"""How a brain map is drawn: the scene that it shows, and the views that paint it."""
