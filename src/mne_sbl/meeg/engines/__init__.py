"""The two ways to solve a problem: the default model, and an explicit hyperprior."""
