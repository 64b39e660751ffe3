"""Each example's claim, in its quick mode."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

FOLDER = Path(__file__).parents[2] / "examples" / "talk"


def run(name):
    measured = runpy.run_path(str(FOLDER / name))["main"](quick=True)
    plt.close("all")
    return measured


def test_latent_forms():
    assert run("01_latent_forms.py") < 1e-4


def test_four_methods():
    distances = run("02_four_methods.py")
    assert distances[-1] < 1e-5 < 1e-2 < distances[0]


def test_one_minimum():
    shares = run("03_one_minimum.py")
    assert shares.pop("f = log γ") < 1
    assert set(shares.values()) == {1}


def test_phase_diagram():
    for lasso, sbl in run("04_phase_diagram.py"):
        assert sbl.mean() > lasso.mean() > 0


def test_nonnegative():
    shares = run("05_nonnegative.py")
    assert 0.25 < shares[0] < 0.6
    assert shares[-1] >= 0.68


def test_solvers():
    assert np.ptp(run("06_solvers.py")) < 1e-4
