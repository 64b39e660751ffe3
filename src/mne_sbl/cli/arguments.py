"""The options that several commands share."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any


def add_output(parser: argparse.ArgumentParser) -> None:
    """Add ``--out`` and ``--overwrite``."""
    group = parser.add_argument_group("output")
    group.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    group.add_argument("--overwrite", action="store_true", help="replace earlier results")


def add_inputs(parser: argparse.ArgumentParser) -> None:
    """Add the files of one recording."""
    parser.add_argument(
        "evoked",
        type=Path,
        metavar="EVOKED",
        help="the averages (-ave.fif[.gz]), or trials to average (-epo.fif[.gz])",
    )
    parser.add_argument("forward", type=Path, metavar="FORWARD", help="the forward (-fwd.fif[.gz])")
    group = parser.add_argument_group("input")
    group.add_argument(
        "--cov",
        type=Path,
        metavar="FILE",
        help="the noise: a single-trial covariance, an -epo.fif or a raw FIF file (default: the "
        "trials of EVOKED, or else its baseline)",
    )
    group.add_argument(
        "--condition",
        action="append",
        metavar="NAME",
        help="a condition's name, its tags, or its number from 0; may be repeated (default: "
        "every average, or one of all the trials)",
    )
    group.add_argument(
        "--subjects-dir",
        type=Path,
        metavar="DIR",
        help="FreeSurfer's folder, for the MRI, MNI coordinates and atlas (default: SUBJECTS_DIR)",
    )


def add_model(parser: argparse.ArgumentParser, *, hyperprior: bool = True) -> None:
    """Add the options of ``fit_inverse``, which `model_options` reads back."""
    group = parser.add_argument_group("model")
    if hyperprior:
        group.add_argument(
            "--hyperprior",
            choices=["auto", "sbl", "lasso"],
            default="auto",
            help="auto selects sources on their evidence (default: auto)",
        )
    group.add_argument(
        "--components",
        choices=["dipoles", "patches"],
        default="dipoles",
        help="patches also finds each source's extent (default: dipoles)",
    )
    group.add_argument(
        "--loose",
        type=loose,
        default="auto",
        help="from 0 (along the cortical normal) to 1 (free) (default: auto)",
    )
    group.add_argument("--tmin", type=float, metavar="SECONDS", help="the first time to fit")
    group.add_argument("--tmax", type=float, metavar="SECONDS", help="the last time to fit")


def model_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that `add_model` added, as keywords of ``fit_inverse``."""
    names = ("hyperprior", "components", "loose", "tmin", "tmax")
    return {name: getattr(arguments, name) for name in names if name in arguments}


def loose(text: str) -> str | float:
    """Read ``--loose``."""
    return text if text == "auto" else float(text)
