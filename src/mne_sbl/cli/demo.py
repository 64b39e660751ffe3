"""``mne-sbl demo``: solve a simulated response, with no data and no download."""

import argparse

import mne
import numpy as np

from .._output import output_folder
from ..meeg.inverse import fit_inverse
from ..meeg.result.dipoles import is_focal
from ..meeg.result.fit import InverseFit
from ..meeg.result.summary import coordinates, format_table
from ..simulation import Head, Simulation, simulate_response, template_head
from .results import REPORT, file_names, write_fits

#: Where the sources are planted, in MNI mm, and their peaks in nAm and seconds: both auditory
#: cortices, then a later one in the left parietal lobe.
SOURCES = (
    ((-54.0, -24.0, 8.0), 50.0, 0.095),
    ((56.0, -20.0, 8.0), 40.0, 0.110),
    ((-36.0, -52.0, 52.0), 35.0, 0.190),
)
#: Seconds: the Gaussian width of each deflection.
WIDTH = 0.022
N_TRIALS = 100


def run(arguments: argparse.Namespace) -> None:
    """Simulate, fit, write the results, and print the sources beside the true ones."""
    name = "simulated"
    with output_folder(arguments.out, file_names([name]), overwrite=arguments.overwrite) as draft:
        print(
            f"These data are SIMULATED: {len(SOURCES)} sources in a template head, 128 EEG "
            f"channels, {N_TRIALS} trials.\nThe same head simulates and solves, so real errors "
            "are larger.\n",
            flush=True,
        )
        head, truth = _simulate(arguments.seed)
        fit = fit_inverse(truth.evoked, head.forward, truth.noise_cov)
        title, inputs = "Sources of a simulated response", f"simulated, with seed {arguments.seed}"
        write_fits(draft, {name: fit}, title, head.subjects_dir, {"data": inputs}, truth)
    print(fit.summary(head.subjects_dir), _beside_truth(fit, truth), sep="\n\n")
    print(f"\nWrote {arguments.out / f'{name}-brain.png'}, {arguments.out / REPORT} and more.")


def _simulate(seed: int) -> tuple[Head, Simulation]:
    head = template_head("biosemi128", spacing="ico4")
    places, peaks, latencies = (np.array(column) for column in zip(*SOURCES, strict=True))
    targets = mne.transforms.apply_trans(head.forward["mri_head_t"], 1e-3 * places)
    distances = np.linalg.norm(head.forward["source_rr"] - targets[:, None], axis=2)
    return head, simulate_response(
        head.forward,
        head.info,
        head.noise_cov,
        locations=distances.argmin(axis=1),
        amplitudes=1e-9 * peaks,
        waveforms=lambda times: np.exp(-0.5 * ((times - latencies[:, None]) / WIDTH) ** 2),
        nave=N_TRIALS,
        seed=seed,
    )


def _beside_truth(fit: InverseFit, truth: Simulation) -> str:
    rows, focal = [], list(filter(is_focal, fit.sources))
    for position, course in zip(truth.positions, truth.time_courses, strict=True):
        row = {"true x y z (mm)": coordinates(1e3 * position)}
        row["true nAm"] = f"{1e9 * np.abs(course).max():.1f}"
        if focal:
            distances = [np.linalg.norm(source.position - position) for source in focal]
            index = int(np.argmin(distances))
            row["nearest"] = f"#{index + 1}"
            row["found x y z (mm)"] = coordinates(1e3 * fit.sources[index].position)
            row["found nAm"] = f"{1e9 * fit.sources[index].peak:.1f}"
            row["error"] = f"{1e3 * distances[index]:.1f} mm"
        rows.append(row)
    return format_table(rows)
