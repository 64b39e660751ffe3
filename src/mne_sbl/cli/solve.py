"""``mne-sbl solve``: find the sources of one recording."""

from __future__ import annotations

import argparse

from .arguments import Commands, add_inputs, add_model, add_output, model_options


def register(commands: Commands) -> None:
    """Add the command's parser."""
    parser = commands.add_parser(
        "solve",
        help="find the sources of a recording",
        description="Fit each condition on its own. Write its estimate, its dipoles and its brain "
        "map, with a table of the sources and an HTML report. A continuous recording is first "
        "filtered and cut into trials, and without FORWARD the standard head is used.",
    )
    add_inputs(parser)
    add_model(parser)
    add_output(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Fit each condition, write the results and print their summaries."""
    from .._output import output_folder
    from ..meeg.inverse import fit_inverse
    from .inputs import read_inputs
    from .results import HEAD_FILES, REPORT, file_names, progress, write_fits, write_head

    inputs, options = read_inputs(arguments), model_options(arguments)
    anatomy, names = inputs.subjects_dir, file_names(inputs.names)
    names += HEAD_FILES if inputs.head else ()
    with output_folder(arguments.out, names, overwrite=arguments.overwrite) as draft:
        evokeds = progress(inputs.evokeds, "Fitting")
        fits = {
            name: fit_inverse(evoked, inputs.forward, noise, **options)
            for evoked, noise, name in zip(evokeds, inputs.noises, inputs.names, strict=True)
        }
        title = f"Sources of {arguments.evoked.name}"
        write_fits(draft, fits, title=title, subjects_dir=anatomy, inputs=inputs.files)
        if inputs.head:
            write_head(draft, inputs.head)
    for name, fit in fits.items():
        print(f"== {name} ==\n{fit.summary(anatomy)}\n")
    print(f"Wrote {arguments.out / REPORT} and the files beside it.")
