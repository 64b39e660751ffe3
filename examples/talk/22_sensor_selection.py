"""Sensors chosen for a region localize its sources better than as many random ones.

One forward model simulates and inverts, so both errors are smaller than they would be in practice.

python examples/talk/22_sensor_selection.py [--quick]
"""

import sys

import matplotlib.pyplot as plt
import mne
import numpy as np

from mne_sbl import fit_inverse, select_sensors
from mne_sbl.simulation import simulate_response, template_head

#: A ball in the left temporal and central cortex, in head coordinates and metres.
CENTRE, RADIUS = np.array([-0.05, 0.02, 0.07]), 0.03
NAVE = 50
#: The error charged when no source is found, in mm.
MISSED = 80.0


def error(simulation, forward, names):
    """Return the distance from the strongest source found to the true one, in mm."""
    fit = fit_inverse(simulation.evoked.copy().pick(names), forward, simulation.noise_cov)
    if not fit.sources:
        return MISSED
    return 1e3 * np.linalg.norm(fit.sources[0].position - simulation.positions[0])


def compare(sensors, counts, n_trials, map_ax, error_ax):
    """Return the mean errors, shape (n_counts, 2), of the chosen sensors and of random ones."""
    head, rng = template_head(sensors), np.random.default_rng(0)
    positions = head.forward["source_rr"]
    region = np.flatnonzero(np.linalg.norm(positions - CENTRE, axis=1) < RADIUS)
    ranked = select_sensors(head.forward, counts[-1], region, head.noise_cov, nave=NAVE).names
    errors = np.zeros((n_trials, len(counts), 2))
    for trial, location in enumerate(rng.choice(region, n_trials)):
        simulation = simulate_response(
            head.forward, head.info, head.noise_cov, locations=[location], nave=NAVE, seed=trial
        )
        shuffled = rng.permutation(head.info.ch_names).tolist()
        errors[trial] = [
            [error(simulation, head.forward, names[:count]) for names in (ranked, shuffled)]
            for count in counts
        ]
    means = errors.mean(axis=0)
    for count, (chosen, random) in zip(counts, means, strict=True):
        print(f"{count:2} {sensors} sensors: {chosen:.1f} mm if chosen, {random:.1f} mm if random")
    for label, values in zip(["chosen", "random"], errors.T, strict=True):
        spread = values.std(axis=1) / np.sqrt(n_trials)
        error_ax.errorbar(counts, values.mean(axis=1), spread, marker="o", label=label)
    error_ax.set(xlabel="sensors", ylabel="mean error (mm)", xticks=counts, ylim=0)
    error_ax.legend()
    places = np.array([channel["loc"][:3] for channel in head.info["chs"]])
    if sensors != "eeg":
        places = mne.transforms.apply_trans(head.info["dev_head_t"], places)
    map_ax.plot(*1e3 * positions[region, 1:].T, ".", color="C2", label="region")
    map_ax.plot(*1e3 * places[:, 1:].T, ".", color="0.7", label="available")
    map_ax.plot(*1e3 * places[np.isin(head.info.ch_names, ranked), 1:].T, "C0o", label="chosen")
    map_ax.set(title=sensors.upper(), xlabel="forward (mm)", ylabel="up (mm)", aspect="equal")
    map_ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    return means


def main(quick=False):
    """Return the mean errors for each kind of sensor."""
    kinds, counts, n_trials = (["opm"], [12], 10) if quick else (["eeg", "opm"], [8, 16, 24], 40)
    _, axes = plt.subplots(
        len(kinds), 2, figsize=(11, 3.8 * len(kinds)), layout="constrained", squeeze=False
    )
    with mne.use_log_level("warning"):
        return [
            compare(kind, counts, n_trials, *row) for kind, row in zip(kinds, axes, strict=True)
        ]


if __name__ == "__main__":
    main(quick="--quick" in sys.argv)
    plt.show()
