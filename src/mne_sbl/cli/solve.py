"""``mne-sbl solve``: find the sources of one recording."""

import argparse

from ..meeg.inverse import fit_inverse
from .arguments import model_options
from .results import file_names, progress, write_fits
from .session import Session


def run(arguments: argparse.Namespace) -> None:
    """Fit each condition, write the results and print their summaries."""
    session, options = Session(arguments), model_options(arguments)
    conditions = session.conditions()
    with session.output(file_names(conditions)) as draft:
        fits = {
            name: fit_inverse(*inputs, **options)
            for name, inputs in progress(conditions.items(), "Fitting")
        }
        title = f"Sources of {arguments.evoked.name}"
        write_fits(draft, fits, title, session.subjects_dir, session.steps)
        for name, fit in fits.items():
            print(f"== {name} ==\n{fit.summary(session.subjects_dir)}\n")
