"""Run the Examples of every docstring, each in an empty folder and on its own copy of the data."""

import copy
import doctest
import importlib
import inspect
import pkgutil
import re

import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest

import mne_sbl
from mne_sbl.simulation import simulate_response, template_head


def docstrings_with_examples():
    for found in pkgutil.walk_packages(mne_sbl.__path__, "mne_sbl."):
        if not found.name.endswith("__main__"):
            module = importlib.import_module(found.name)
            yield from (test for test in doctest.DocTestFinder().find(module) if test.examples)


EXAMPLES = {test.name: test for test in docstrings_with_examples()}


@pytest.fixture(scope="module")
def data():
    """Two dipoles, at 100 and 170 ms, in 40 trials of 64-channel EEG from −200 to 400 ms."""
    head = template_head("eeg")
    places = [(-0.055, 0.005, 0.06), (0.02, -0.065, 0.08)]
    truth = simulate_response(
        head.forward,
        head.info,
        head.noise_cov,
        locations=[np.linalg.norm(head.forward["source_rr"] - p, axis=1).argmin() for p in places],
        amplitudes=[80e-9, 60e-9],
        waveforms=lambda times: np.exp(-(((times - [[0.1], [0.17]]) / 0.03) ** 2)),
        nave=40,
        sfreq=125,
        seed=0,
    )
    epochs = truth.to_epochs()
    return {
        "evoked": truth.evoked,
        "epochs": epochs,
        "noise_cov": truth.noise_cov,
        "forward": head.forward,
        "subjects_dir": head.subjects_dir,
        "fit": mne_sbl.fit_inverse(truth.evoked, head.forward, epochs),
    }


def test_the_examples_start_from_a_fit_of_two_dipoles(data):
    assert [source.kind for source in data["fit"].sources] == ["dipole", "dipole"]


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    test, failures = EXAMPLES[name], []
    test.globs = {"mne": mne, "np": np, "mne_sbl": mne_sbl, **copy.deepcopy(data)}
    runner = doctest.DocTestRunner(
        verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    )
    runner.run(test, out=failures.append)
    plt.close("all")
    if failures:
        pytest.fail("".join(failures), pytrace=False)


def public_functions():
    """Yield the functions that the package and its public modules export."""
    exported = (getattr(mne_sbl, name) for name in mne_sbl.__all__)
    for module in [mne_sbl, *filter(inspect.ismodule, exported)]:
        own = [
            name
            for name, value in vars(module).items()
            if getattr(value, "__module__", None) == module.__name__ and not name.startswith("_")
        ]
        for name in getattr(module, "__all__", own):
            if inspect.isfunction(function := inspect.unwrap(getattr(module, name))):
                yield function


def test_every_public_function_describes_its_parameters_and_has_an_example():
    missing = set()
    for function in public_functions():
        text = inspect.getdoc(function)
        entries = re.findall(r"^\*{0,2}(\w+(?:, \w+)*)(?: :.*)?$", text, re.MULTILINE)
        described = {name for entry in entries for name in entry.split(", ")}
        gaps = [name for name in inspect.signature(function).parameters if name not in described]
        gaps += [] if ">>> " in text else ["an example"]
        if gaps:
            missing.add(f"{function.__module__}.{function.__name__} lacks {', '.join(gaps)}")
    assert not missing, "\n".join(sorted(missing))
