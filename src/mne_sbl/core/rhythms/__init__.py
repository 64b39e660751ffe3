"""Where the power of a rhythm differs between two states, by the default model and its search."""
