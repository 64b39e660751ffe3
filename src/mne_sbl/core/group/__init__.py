"""The group model: sites that people share, and permutation tests of what they do."""
