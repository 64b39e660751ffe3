"""``mne-sbl solve``: find the sources of one recording."""

from __future__ import annotations

import argparse
from typing import Any

from .arguments import add_inputs, add_model, add_output, model_options


def register(commands: Any) -> None:
    """Add the command's parser."""
    parser = commands.add_parser("solve", help="find the sources of a recording")
    add_inputs(parser)
    add_model(parser)
    add_output(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Fit each condition."""
    import mne

    from ..meeg.inverse import fit_inverse

    forward = mne.read_forward_solution(arguments.forward)
    for evoked in mne.read_evokeds(arguments.evoked):
        print(fit_inverse(evoked, forward, **model_options(arguments)))
