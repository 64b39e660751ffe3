"""The options that several commands share."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

#: Hz and seconds: the usual pass band and epoch of an evoked response.
BAND, EPOCH = (0.5, 40.0), (-0.2, 0.6)


def add_recording(parser: argparse.ArgumentParser) -> None:
    """Add the file of data, the optional forward, and the options of the channels and the head."""
    text = "averages (-ave.fif), trials, or a continuous recording in a format that MNE reads"
    parser.add_argument("evoked", type=Path, metavar="RECORDING", help=text)
    text = "the forward (-fwd.fif) (default: the standard head)"
    parser.add_argument("forward", type=Path, nargs="?", metavar="FORWARD", help=text)
    add = parser.add_argument_group("channels and head").add_argument
    add("--bads", nargs="+", default=[], metavar="NAME", help="channels to leave out")
    add(
        "--montage",
        metavar="NAME|FILE",
        help="a cap that MNE knows, or a file of electrode positions (default: the recording's "
        "positions, or else its names)",
    )
    text = "the standard head's candidates: its cortex, or its whole brain (default: surface)"
    add("--head", choices=["surface", "volume"], help=text)
    add("--fetch", action="store_true", help="download MNE's fsaverage for the standard head")
    text = "FreeSurfer's folder, for the MRI, MNI coordinates and atlas (default: SUBJECTS_DIR)"
    add("--subjects-dir", type=Path, metavar="DIR", help=text)


def add_steps(
    parser: argparse.ArgumentParser,
    *,
    band: tuple[float | None, float | None] = BAND,
    epoch: tuple[float, float] = EPOCH,
    band_flag: str = "--band",
) -> None:
    """Add the options of the steps from a recording to trials, with a command's own defaults."""
    add = parser.add_argument_group("from a recording to trials").add_argument
    add(
        band_flag,
        dest="pass_band",
        nargs=2,
        type=number_or_none,
        metavar=("LOW", "HIGH"),
        help="the filter's edges in Hz; either may be none (default: "
        f"{' '.join(map(str, band)).lower()} for continuous data, and otherwise no filter)",
    )
    add(
        "--events",
        nargs="+",
        metavar="NAME",
        help="the annotations or trigger codes to cut trials at, one for each condition; "
        "left=T1 gives a name, and cue=T1,T2 pools two",
    )
    text = f"each trial's span in seconds (default: {epoch[0]} {epoch[1]} for continuous data)"
    add("--epoch", nargs=2, type=float, metavar=("START", "STOP"), help=text)
    add(
        "--reject",
        type=rejection,
        metavar="auto|none|MICROVOLTS",
        help="drop trials whose swing is unusual, or over this much in the EEG (default: auto for "
        "continuous data, and otherwise none)",
    )
    parser.set_defaults(default_band=band, default_epoch=epoch, band_flag=band_flag)


def add_inputs(parser: argparse.ArgumentParser, *, hyperprior: bool = False) -> None:
    """Add a recording, the steps to its averages, their noise, and the model's options."""
    add_recording(parser)
    add_steps(parser)
    add = parser.add_argument_group("input").add_argument
    add(
        "--cov",
        type=Path,
        metavar="FILE",
        help="the noise: a single-trial covariance, an -epo.fif or a raw FIF file (default: the "
        "trials of RECORDING, or else its baseline)",
    )
    add_condition(add, "every average, or one of all the trials")
    add_model(parser, hyperprior=hyperprior)


def add_condition(add: Callable[..., object], default: str) -> None:
    """Add ``--condition``."""
    text = "a condition's name, its tags, or its number from 0; may be repeated"
    add("--condition", action="append", metavar="NAME", help=f"{text} (default: {default})")


def add_model(parser: argparse.ArgumentParser, *, hyperprior: bool) -> None:
    """Add the options of ``fit_inverse``, which `model_options` reads back."""
    add = parser.add_argument_group("model").add_argument
    if hyperprior:
        text = "auto selects sources on their evidence (default: auto)"
        add("--hyperprior", choices=["auto", "sbl", "lasso"], default="auto", help=text)
    text = "patches also finds each source's extent (default: dipoles)"
    add("--components", choices=["dipoles", "patches"], default="dipoles", help=text)
    text = "from 0 (along the cortical normal) to 1 (free) (default: auto)"
    add("--loose", type=loose, default="auto", help=text)
    add("--tmin", type=float, metavar="SECONDS", help="the first time to fit")
    add("--tmax", type=float, metavar="SECONDS", help="the last time to fit")


def model_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that `add_model` added, as keywords of ``fit_inverse``."""
    names = ("hyperprior", "components", "loose", "tmin", "tmax")
    return {name: getattr(arguments, name) for name in names if name in arguments}


def number_or_none(text: str) -> float | None:
    """Read an edge of a band."""
    return None if text.lower() == "none" else float(text)


def rejection(text: str) -> str | float:
    """Read ``--reject``."""
    return text if text in ("auto", "none") else float(text)


def loose(text: str) -> str | float:
    """Read ``--loose``."""
    return text if text == "auto" else float(text)
