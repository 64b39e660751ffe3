"""From a covariance, the trials or a baseline to the noise that a fit assumes."""
