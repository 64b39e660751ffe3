"""Draw the manual's pictures again, from simulated data: ``python docs/images/make_images.py``."""

import io
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import mne
import numpy as np
from PIL import Image

from mne_sbl import fit_inverse, sbl_lasso_path, viz
from mne_sbl.simulation import simulate_response, template_head

#: The sources' places in MNI mm, and their peaks in A·m and seconds.
PLACES = np.array([[-54, -24, 8], [56, -20, 8], [-36, -52, 52]])
PEAKS = np.array([50e-9, 40e-9, 35e-9])
LATENCIES = np.array([0.095, 0.125, 0.19])


def save(figure, name):
    """Write a small PNG with a palette of 256 colours."""
    buffer = io.BytesIO()
    figure.savefig(buffer, dpi=125)
    plt.close(figure)
    image = Image.open(buffer).convert("RGB")
    small = image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=3, dither=Image.Dither.NONE)
    small.save(Path(__file__).with_name(f"{name}.png"), optimize=True)


def simulate(head, peaks=PEAKS, **options):
    """Plant the three sources in a head."""
    targets = mne.transforms.apply_trans(head.forward["mri_head_t"], 1e-3 * PLACES)
    distances = np.linalg.norm(head.forward["source_rr"] - targets[:, None], axis=2)
    return simulate_response(
        head.forward,
        head.info,
        head.noise_cov,
        locations=distances.argmin(axis=1),
        amplitudes=peaks,
        waveforms=lambda times: np.exp(-0.5 * ((times - LATENCIES[:, None]) / 0.022) ** 2),
        seed=0,
        **options,
    )


def main():
    mne.set_log_level("warning")
    plt.switch_backend("agg")
    head = template_head("meg+eeg", spacing="ico4")
    anatomy = {"subjects_dir": head.subjects_dir}
    truth = simulate(head)
    fit = fit_inverse(truth.evoked, head.forward, truth.noise_cov)
    save(fit.plot(**anatomy), "fit")
    save(viz.plot_brain(fit, view="glass", **anatomy), "glass")
    save(viz.plot_brain(fit, view="slices", **anatomy), "slices")
    save(viz.plot_brain(fit, view="head"), "head")
    save(viz.plot_residual(fit), "residual")
    save(viz.plot_noise(fit), "noise")
    path = sbl_lasso_path(truth.evoked, head.forward, truth.noise_cov, truth=truth, n_points=10)
    save(path.plot(**anatomy), "path")

    truth = simulate(head, 3 * PEAKS, radius=[0.012, 0, 0.02])
    fit = fit_inverse(truth.evoked, head.forward, truth.noise_cov, components="patches")
    save(fit.plot(**anatomy), "patches")

    rhythms = runpy.run_path(Path(__file__).parents[2] / "examples/16_rhythms.py")
    save(rhythms["fit"].plot(subjects_dir=rhythms["head"].subjects_dir), "power")


if __name__ == "__main__":
    main()
