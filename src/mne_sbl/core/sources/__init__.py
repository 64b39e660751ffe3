"""The default model: its log posterior, the search, and what is read from the answer."""
