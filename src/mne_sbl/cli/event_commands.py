"""``mne-sbl events``, ``mne-sbl movement`` and ``mne-sbl topographies``."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from . import arguments as shared

if TYPE_CHECKING:
    from ..viz.located_sources import Located
    from .steps import ChosenHead

#: Hz: the usual band for reading spikes.
SPIKE_BAND = (1.0, 40.0)


def register(commands: shared.Commands) -> None:
    """Add the three commands' parsers."""
    events = commands.add_parser("events", help="fit and cluster single events, such as spikes")
    shared.add_recording(events)
    add = events.add_argument_group("events").add_argument
    add("--events", nargs="+", metavar="NAME", help="as for solve (default: all annotations)")
    edges = "in Hz, or none (default: 1 40 if continuous)"
    add("--band", dest="pass_band", nargs=2, type=shared.number_or_none, metavar="HZ", help=edges)
    add("--tmin", type=float, metavar="SECONDS", help="the earliest peak (default: -0.075)")
    add("--tmax", type=float, metavar="SECONDS", help="the latest peak (default: 0.075)")
    events.set_defaults(run=run_events, default_band=SPIKE_BAND, band_flag="--band")
    movement = commands.add_parser("movement", help="follow and animate a response's source")
    shared.add_inputs(movement)
    shared.add_model(movement, hyperprior=False)
    movement.set_defaults(run=run_movement)
    maps = commands.add_parser("topographies", help="fit the maps of an -ica.fif or an -ave.fif")
    shared.add_recording(maps)
    maps.set_defaults(run=run_topographies)
    for parser in (events, movement, maps):
        shared.add_output(parser)


def run_events(arguments: argparse.Namespace) -> None:
    """Fit the events, and follow the source of each cluster."""
    from .. import fit_events, fit_movement
    from .steps import Steps, filter_data, open_recording, read_head

    data = filter_data(open_recording(arguments, steps := Steps()), arguments, steps)
    if isinstance(data, list):
        raise ValueError("RECORDING has averages. Pass trials, or a recording with annotations.")
    head, options = read_head(data, arguments, steps), shared.model_options(arguments)
    with _written(arguments, steps, head) as results:
        events = fit_events(data, head.forward, events=arguments.events, **options)
        fits = {fit.evokeds[0].comment: fit for fit in events.clusters if fit.sources}
        results |= {"events": events, **{k: fit_movement(x, head.forward) for k, x in fits.items()}}


def run_movement(arguments: argparse.Namespace) -> None:
    """Fit each condition, and follow its strongest source."""
    from .. import fit_inverse, fit_movement
    from .inputs import read_inputs
    from .steps import ChosenHead

    inputs, options = read_inputs(arguments), shared.model_options(arguments)
    head = ChosenHead(inputs.forward, inputs.subjects_dir, inputs.head)
    with _written(arguments, inputs.files, head) as results:
        for name, evoked, noise in zip(inputs.names, inputs.evokeds, inputs.noises, strict=True):
            if (fit := fit_inverse(evoked, inputs.forward, noise, **options)).sources:
                results[name] = fit_movement(fit, inputs.forward)
            else:
                print(f"== {name} ==\nNo source was found, so there is none to follow.")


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
    head = read_head(maps, arguments, steps := Steps())
    with _written(arguments, steps, head) as results:
        results |= {f"maps-{n}": fit_topographies(x, head.forward) for n, x in enumerate(maps)}


@contextmanager
def _written(
    arguments: argparse.Namespace, steps: dict[str, str], head: ChosenHead
) -> Iterator[dict[str, Located]]:
    """Check the folder, and yield a dict for the results. Then print and write them."""
    from .. import Movement, viz
    from .._output import output_folder, safe_names, write_table
    from ..viz.markup import Section, paragraph
    from .results import HEAD_FILES, REPORT, write_head

    results, title = dict[str, "Located"](), arguments.evoked.name
    anatomy, names = head.subjects_dir, [REPORT, *(HEAD_FILES if head.standard else ())]
    with output_folder(arguments.out, names, overwrite=arguments.overwrite) as draft:
        yield results
        if head.standard:
            write_head(draft, head.standard)
        for stem, (name, result) in zip(safe_names(results), results.items(), strict=True):
            print(f"== {name} ==\n{result}")
            write_table(draft / f"{stem}.csv", result.table(anatomy))
            if isinstance(result, Movement):
                result.fit.save(draft / f"{stem}-sbl.h5")
                viz.animate_fit(result.fit, draft / f"{stem}.gif", subjects_dir=anatomy)
        report = viz.make_report([*results.values()], title=title, subjects_dir=anatomy)
        Section(report, "Inputs")("Steps", *(paragraph(f"{k}: {x}") for k, x in steps.items()))
        report.save(draft / REPORT, open_browser=False)
    print(f"Wrote {arguments.out / REPORT} and the files beside it.")
