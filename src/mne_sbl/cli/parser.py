"""The commands and their own options. Nothing heavy is imported, so ``--help`` is instant."""

import argparse
from pathlib import Path

from .. import __version__
from .arguments import (
    add_condition,
    add_inputs,
    add_model,
    add_recording,
    add_steps,
    number_or_none,
)

#: Seconds around each event: a second before it, and the time that a rhythm takes to change.
POWER_EPOCH = (-1.0, 2.0)
#: Hz: the usual band for reading spikes.
SPIKE_BAND = (1.0, 40.0)


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of every command. Each sets ``run`` to its module and function."""
    root = argparse.ArgumentParser(
        prog="mne-sbl", description="MEG/EEG source localization by sparse Bayesian learning."
    )
    root.add_argument("--version", action="version", version=f"mne-sbl {__version__}")
    root.add_argument("--traceback", action="store_true", help="show where an error arose")
    commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: str, summary: str, details: str | None = None) -> argparse.ArgumentParser:
        name = run.removesuffix(":run").split(":")[-1]
        parser = commands.add_parser(name, help=summary, description=details)
        parser.set_defaults(run=run)
        return parser

    command(
        "demo:run",
        "solve a simulated response, with no download",
        "Simulate three sources in a template head, find them, and write what `mne-sbl solve` "
        "writes.",
    ).add_argument("--seed", type=int, default=0, help="of the noise (default: 0)")
    parser = command(
        "solve:run",
        "find the sources of a recording",
        "Fit each condition on its own. Write its estimate, its dipoles and its brain map, with a "
        "table of the sources and an HTML report. A continuous recording is first filtered and cut "
        "into trials, and without FORWARD the standard head is used.",
    )
    add_inputs(parser, hyperprior=True)
    parser = command(
        "power:run",
        "find where the power of a rhythm rises or falls",
        "Compare a band's power in the first of two --events with that in the second; or in a "
        "window with that in --baseline; or else with the 1/f background. Write the signed map, a "
        "table of the sources and an HTML report.",
    )
    _add_power(parser)
    parser = command(
        "compare:run",
        "compare SBL with the Lasso limit on a recording",
        "For each condition, score SBL and the Lasso on held-out trials or sensors, and follow the "
        "path between them. Write a figure, tables, the fits and an HTML report.",
    )
    _add_compare(parser)
    parser = command(
        "batch:run",
        "fit many subjects",
        "Fit each subject's conditions together, then write a group map, table and report. Run it "
        "again to resume: only subjects that are new, changed or failed are fitted, unless "
        "--overwrite is given. The exit status is 1 if any subject failed.",
    )
    _add_batch(parser)
    _add_events(command("located:events", "fit and cluster single events, such as spikes"))
    add_inputs(command("located:movement", "follow and animate a response's source"))
    add_recording(command("located:topographies", "fit the maps of an -ica.fif or an -ave.fif"))
    for parser in commands.choices.values():
        add = parser.add_argument_group("output").add_argument
        add("--out", type=Path, required=True, metavar="DIR", help="where to write")
        add("--overwrite", action="store_true", help="replace earlier results")
    return root


def _add_power(parser: argparse.ArgumentParser) -> None:
    add_recording(parser)
    add_steps(parser, band=(None, None), epoch=POWER_EPOCH, band_flag="--filter")
    add = parser.add_argument_group("what to compare").add_argument
    edges = "in Hz, and equal for one frequency; may be repeated (default: 8 13)"
    add("--band", nargs=2, type=float, action="append", metavar=("LOW", "HIGH"), help=edges)
    add("--tmin", type=float, metavar="SECONDS", help="the window's start (default: 0 for trials)")
    add("--tmax", type=float, metavar="SECONDS", help="the window's end")
    add("--baseline", nargs=2, type=float, metavar=("START", "STOP"), help="the reference's window")
    add("--max-p", type=float, default=0.05, help="the largest p-value to report (default: 0.05)")


def _add_compare(parser: argparse.ArgumentParser) -> None:
    add_inputs(parser)
    add = parser.add_argument_group("path").add_argument
    add("--n-points", type=int, default=20, metavar="N", help="(default: 20)")
    text = "the Lasso's penalty, as a share of the one that leaves no source (default: 0.3)"
    add("--fraction", type=float, default=0.3, help=text)


def _add_events(parser: argparse.ArgumentParser) -> None:
    add_recording(parser)
    add = parser.add_argument_group("events").add_argument
    add("--events", nargs="+", metavar="NAME", help="as for solve (default: all annotations)")
    edges = "in Hz, or none (default: 1 40 if continuous)"
    add("--band", dest="pass_band", nargs=2, type=number_or_none, metavar="HZ", help=edges)
    add("--tmin", type=float, metavar="SECONDS", help="the earliest peak (default: -0.075)")
    add("--tmax", type=float, metavar="SECONDS", help="the latest peak (default: 0.075)")
    parser.set_defaults(default_band=SPIKE_BAND, band_flag="--band")


def _add_batch(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("evoked", nargs="?", metavar="EVOKED", help="such as 'data/{subject}-ave.fif', or -epo.fif")
    add("forward", nargs="?", metavar="FORWARD", help="a pattern, or one file that all share")

    add = parser.add_argument_group("input").add_argument
    add(
        "--cov",
        metavar="PATTERN",
        help="the noise: covariances, -epo.fif or raw FIF files (default: the trials of EVOKED, or "
        "else its baseline); with --bids-pipeline, epochs (the default), emptyroom, rest, custom "
        "or none",
    )
    add("--subjects", nargs="+", metavar="NAME", help="default: all that have an EVOKED file")
    add_condition(add, "all but combinations of others, or one average of all the trials")

    add = parser.add_argument_group("MNE-BIDS-Pipeline, in place of the patterns").add_argument
    add("--bids-pipeline", type=Path, metavar="DIR", help="its deriv_root")
    add("--task", metavar="LABEL", help="required")
    add("--session", metavar="LABEL")
    add("--acquisition", metavar="LABEL")
    add("--datatype", choices=["meg", "eeg"], help="default: meg")
    add_model(parser, hyperprior=True)

    add = parser.add_argument_group("workers").add_mutually_exclusive_group().add_argument
    add("--jobs", type=int, default=1, metavar="N", help="processes here; -1 is one for each core")
    add("--scheduler", metavar="ADDRESS", help="a Dask scheduler, such as tcp://host:8786")

    add = parser.add_argument_group("group").add_argument
    add("--fit-group", action="store_true", help="fit the group as one model")
    add(
        "--test",
        nargs="+",
        action="append",
        default=[],
        metavar="CONDITION",
        help="test one condition against zero, or two against each other; may be repeated",
    )
    add("--subjects-dir", type=Path, metavar="DIR", help="default: SUBJECTS_DIR")
    add("--subject-to", metavar="NAME", help="default: the anatomy all share, or else fsaverage")
    add("--radius", type=float, metavar="MM", help="how near sources agree (default: 15)")
    add("--no-morph", action="store_true", help="tables only: no map, and no anatomy needed")
