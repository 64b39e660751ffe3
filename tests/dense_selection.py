"""The likelihood of a few sources by dense matrices, which shares no code with the package."""

import numpy as np


def log_likelihood(data, fields):
    """Of data with unit noise and sources of these fields, over that of no source."""
    stacked = np.hstack([data[:, :0], *fields])
    model = np.eye(len(data)) + stacked @ stacked.T
    misfit = np.vdot(data, np.linalg.solve(model, data)) - np.vdot(data, data)
    return -(misfit + data.shape[1] * np.linalg.slogdet(model)[1]) / 2
