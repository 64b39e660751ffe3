"""``mne-sbl power``: find where the power of a rhythm rises or falls."""

from __future__ import annotations

import argparse

from .arguments import Commands, add_output, add_recording, add_steps

#: Seconds around each event: a second before it, and the time that a rhythm takes to change.
EPOCH = (-1.0, 2.0)


def register(commands: Commands) -> None:
    """Add the command's parser."""
    parser = commands.add_parser(
        "power",
        help="find where the power of a rhythm rises or falls",
        description="Compare a band's power in the first of two --events with that in the second; "
        "or in a window with that in --baseline; or else with the 1/f background. Write the signed "
        "map, a table of the sources and an HTML report.",
    )
    add_recording(parser)
    add_steps(parser, band=(None, None), epoch=EPOCH, band_flag="--filter")
    add = parser.add_argument_group("what to compare").add_argument
    edges = "in Hz, and equal for one frequency; may be repeated (default: 8 13)"
    add("--band", nargs=2, type=float, action="append", metavar=("LOW", "HIGH"), help=edges)
    add("--tmin", type=float, metavar="SECONDS", help="the window's start (default: 0 for trials)")
    add("--tmax", type=float, metavar="SECONDS", help="the window's end")
    add("--baseline", nargs=2, type=float, metavar=("START", "STOP"), help="the reference's window")
    add("--max-p", type=float, default=0.05, help="the largest p-value to report (default: 0.05)")
    add_output(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Fit the contrast, write the results and print their summary."""
    import mne

    from .._output import output_folder
    from ..meeg.tools.power import fit_power
    from .results import HEAD_FILES, REPORT, file_names, write_fits, write_head
    from .steps import Steps, filter_data, make_trials, open_recording, read_head

    steps, tmin = Steps(), arguments.tmin
    if len(arguments.events or ()) > 2:
        raise ValueError("--events takes one or two conditions. Pool several as name=T1,T2.")
    data = open_recording(arguments, steps)
    if isinstance(data, list):
        raise ValueError("Averages have lost their rhythms. Pass the trials or the recording.")
    data = filter_data(data, arguments, steps) if arguments.pass_band else data
    head, reference, name = read_head(data, arguments, steps), None, "power"
    if arguments.events or not isinstance(data, mne.io.BaseRaw):
        data = make_trials(data, arguments, steps, head.forward)
        tmin = 0.0 if tmin is None and data.tmin < 0 < data.tmax else tmin
    if isinstance(data, mne.BaseEpochs) and len(arguments.events or ()) == 2 == len(data.event_id):
        name = " against ".join(data.event_id)
        data, reference = (data[data.events[:, 2] == code] for code in data.event_id.values())
    names = [*file_names([name]), *(HEAD_FILES if head.standard else ())]
    with output_folder(arguments.out, names, overwrite=arguments.overwrite) as draft:
        fit = fit_power(
            data,
            head.forward,
            reference,
            band=arguments.band or (8, 13),
            tmin=tmin,
            tmax=arguments.tmax,
            baseline=arguments.baseline,
            max_p=arguments.max_p,
        )
        title, inputs = f"Rhythms of {arguments.evoked.name}", {"file": arguments.evoked.name}
        anatomy = head.subjects_dir
        write_fits(draft, {name: fit}, title=title, subjects_dir=anatomy, inputs=inputs | steps)
        if head.standard:
            write_head(draft, head.standard)
    print(f"{fit.summary(anatomy)}\n\nWrote {arguments.out / REPORT} and the files beside it.")
