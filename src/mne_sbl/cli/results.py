"""Write fits into a folder: estimates, dipoles, tables, brain maps and the report."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import mne
import numpy as np
from tqdm import tqdm

from .._output import safe_names, write_table
from ..meeg.result.dipoles import is_focal
from ..meeg.result.fit import InverseFit
from ..meeg.result.maps import sample_at, to_nifti
from ..meeg.result.summary import COLUMNS, N_LISTED
from ..simulation import Simulation
from ..viz.report import add_fit, make_report

REPORT = "report.html"
TABLE = "sources.csv"
#: A bar for the conditions, on a terminal.
progress = partial(tqdm, leave=False, disable=None, unit="condition")


def file_names(conditions: Iterable[str]) -> list[str]:
    """List every file that `write_fits` may write."""
    names = [REPORT, TABLE]
    for stem in safe_names(conditions):
        names += [f"{stem}-brain.png", f"{stem}-sbl.h5", *fit_files(stem)]
    return names


def write_fits(
    folder: Path,
    fits: Mapping[str, InverseFit],
    title: str,
    subjects_dir: Path | None,
    inputs: Mapping[str, str],
    truth: Simulation | None = None,
) -> None:
    """Write each condition's files, one table of all the sources, and one report."""
    report, rows = make_report([], title=title), []
    for stem, (name, fit) in zip(progress(safe_names(fits), "Writing"), fits.items(), strict=True):
        write_fit_files(folder / stem, fit, subjects_dir)
        fit.save(folder / f"{stem}-sbl.h5")
        picture = add_fit(
            report, fit, section=name, subjects_dir=subjects_dir, truth=truth, inputs=inputs
        )
        (folder / f"{stem}-brain.png").write_bytes(picture)
        rows += [{"condition": name, **row} for row in fit.table(subjects_dir)]
    write_table(folder / TABLE, rows, ["condition", *COLUMNS])
    report.save(folder / REPORT, open_browser=False)


def fit_files(stem: str) -> list[str]:
    """List every file that `write_fit_files` may write."""
    estimates = "-lh.stc", "-rh.stc", "-vl.stc", "-stc.h5"  # MNE chooses by the source space
    return [stem + ending for ending in (*estimates, "-peak.nii.gz", "-time-courses.csv", ".dip")]


def write_fit_files(stem: Path, fit: InverseFit, subjects_dir: Path | None) -> None:
    """Write a fit's estimate, its image, its dipoles and its time courses."""
    if fit.grid.kind == "surface" or len(fit.grid.src) == 1:
        fit.to_stc().save(stem, ftype="stc")
    else:
        fit.to_stc().save(f"{stem}-stc.h5", ftype="h5")
    to_nifti(fit, subjects_dir=subjects_dir).to_filename(f"{stem}-peak.nii.gz")
    if not fit.fitted.has_times:
        return
    if any(map(is_focal, fit.sources)):
        _peak_dipoles(fit).save(f"{stem}.dip")
    if fit.sources:
        write_table(f"{stem}-time-courses.csv", _time_courses(fit))


def _peak_dipoles(fit: InverseFit) -> mne.Dipole:
    """Give one dipole a source, at its peak, in the order of the table."""
    peaks = [
        dipole[sample_at(fit.times, source.latency)]
        for dipole, source in zip(fit.to_dipoles(), filter(is_focal, fit.sources), strict=True)
    ]
    times, positions, amplitudes, orientations, goodness = (
        np.concatenate([getattr(peak, name) for peak in peaks])
        for name in ("times", "pos", "amplitude", "ori", "gof")
    )
    # The file holds a moment vector and its length, so the sign belongs in the orientation.
    orientations = orientations * np.where(amplitudes < 0, -1, 1)[:, None]
    return mne.Dipole(times, positions, np.abs(amplitudes), orientations, goodness)


def _time_courses(fit: InverseFit) -> list[dict[str, float]]:
    columns = {"time_ms": 1e3 * fit.times}
    for number, source in enumerate(fit.sources, 1):
        name = f"source_{number}" if is_focal(source) else "diffuse"
        columns[f"{name}_nAm"] = 1e9 * source.time_course
        if source.uncertainty is not None and number <= N_LISTED:
            columns[f"{name}_std_nAm"] = 1e9 * source.std
    return [dict(zip(columns, row, strict=True)) for row in np.transpose([*columns.values()])]
