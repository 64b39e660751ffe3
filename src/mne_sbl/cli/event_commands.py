"""``mne-sbl events``, ``mne-sbl movement`` and ``mne-sbl topographies``."""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from .arguments import Commands, add_inputs, add_model, add_output, add_recording, model_options

if TYPE_CHECKING:
    from ..viz.places import Located

#: Hz: the usual band for reading spikes.
SPIKE_BAND = (1.0, 40.0)


def register(commands: Commands) -> None:
    """Add the three commands' parsers."""
    events = commands.add_parser("events", help="fit and cluster single events, such as spikes")
    add_recording(events)
    add = events.add_argument_group("events").add_argument
    add("--events", nargs="+", metavar="NAME", help="annotations or conditions (default: all)")
    add("--band", dest="pass_band", nargs=2, type=float, help="in Hz (default: 1 40 if continuous)")
    add("--tmin", type=float, metavar="SECONDS", help="the earliest peak (default: -0.075)")
    add("--tmax", type=float, metavar="SECONDS", help="the latest peak (default: 0.075)")
    events.set_defaults(run=run_events, default_band=SPIKE_BAND, band_flag="--band")
    movement = commands.add_parser("movement", help="follow and animate a response's source")
    add_inputs(movement)
    add_model(movement, hyperprior=False)
    movement.set_defaults(run=run_movement)
    maps = commands.add_parser("topographies", help="fit the maps of an -ica.fif or an -ave.fif")
    add_recording(maps)
    maps.set_defaults(run=run_topographies)
    for parser in (events, movement, maps):
        add_output(parser)


def run_events(arguments: argparse.Namespace) -> None:
    """Fit the events, and follow the source of each cluster."""
    from .. import fit_events, fit_movement
    from .steps import Steps, filter_data, open_recording, read_head

    data = filter_data(open_recording(arguments, steps := Steps()), arguments, steps)
    if isinstance(data, list):
        raise ValueError("RECORDING has averages. Pass trials, or a recording with annotations.")
    forward, subjects_dir, _ = read_head(data, arguments, steps)
    result = fit_events(data, forward, events=arguments.events, **model_options(arguments))
    fits = [fit for fit in result.clusters if fit.sources]
    paths = {fit.evokeds[0].comment: fit_movement(fit, forward) for fit in fits}
    _write(arguments, {"events": result, **paths}, subjects_dir)


def run_movement(arguments: argparse.Namespace) -> None:
    """Fit each condition, and follow its strongest source."""
    from .. import fit_inverse, fit_movement
    from .inputs import read_inputs

    inputs, options = read_inputs(arguments), model_options(arguments)
    paths = {}
    for name, evoked, noise in zip(inputs.names, inputs.evokeds, inputs.noises, strict=True):
        if (fit := fit_inverse(evoked, inputs.forward, noise, **options)).sources:
            paths[name] = fit_movement(fit, inputs.forward)
        else:
            print(f"== {name} ==\nNo source was found, so there is none to follow.")
    _write(arguments, paths, inputs.subjects_dir)


def run_topographies(arguments: argparse.Namespace) -> None:
    """Fit an ICA's components, or each sample of each Evoked."""
    from mne.preprocessing import read_ica

    from .. import fit_topographies
    from ..meeg.inputs.files import read_file
    from .steps import Steps, open_recording, read_head

    if "ica.fif" in arguments.evoked.name:
        if arguments.bads or Path(arguments.montage or "").suffix:
            raise ValueError("An ICA has its own channels: --bads and a montage file are not used.")
        maps = [read_file(read_ica, arguments.evoked, "RECORDING", "an ICA (-ica.fif)")]
    elif not isinstance(maps := open_recording(arguments, Steps()), list):
        raise ValueError("RECORDING must be an ICA (-ica.fif), or maps as averages (-ave.fif).")
    forward, subjects_dir, _ = read_head(maps, arguments, Steps())
    results = {f"maps-{n}": fit_topographies(each, forward) for n, each in enumerate(maps)}
    _write(arguments, results, subjects_dir)


def _write(
    arguments: argparse.Namespace, results: Mapping[str, Located], anatomy: Path | None
) -> None:
    """Print each result, and write the report, the tables, and each path's fit and animation."""
    from .. import Movement, viz
    from .._output import output_folder, safe_names, write_table
    from .results import REPORT

    with output_folder(arguments.out, [REPORT], overwrite=arguments.overwrite) as draft:
        for stem, (name, result) in zip(safe_names(results), results.items(), strict=True):
            print(f"== {name} ==\n{result}")
            write_table(draft / f"{stem}.csv", result.table(anatomy))
            if isinstance(result, Movement):
                result.fit.save(draft / f"{stem}-sbl.h5")
                viz.animate_fit(result.fit, draft / f"{stem}.gif", subjects_dir=anatomy)
        report = viz.make_report(
            [*results.values()], title=arguments.evoked.name, subjects_dir=anatomy
        )
        report.save(draft / REPORT, open_browser=False)
    print(f"Wrote {arguments.out / REPORT} and the files beside it.")
