"""``mne-sbl power``: find where the power of a rhythm rises or falls."""

import argparse

import mne

from ..meeg.tools.power import fit_power
from .results import file_names, write_fits
from .session import Session


def run(arguments: argparse.Namespace) -> None:
    """Fit the contrast, write the results and print their summary."""
    if len(arguments.events or ()) > 2:
        raise ValueError("--events takes one or two conditions. Pool several as name=T1,T2.")
    session = Session(arguments)
    if isinstance(data := session.read(), list):
        raise ValueError("Averages have lost their rhythms. Pass the trials or the recording.")
    if arguments.pass_band:
        session.filter(data)
    forward, reference, name = session.find_head(data), None, "power"
    options = {key: getattr(arguments, key) for key in ("tmin", "tmax", "baseline", "max_p")}
    if arguments.events or not isinstance(data, mne.io.BaseRaw):
        times = arguments.epoch, arguments.tmin, arguments.tmax, arguments.baseline
        data = session.trials(data, forward, blocks=all(each is None for each in times))
        if arguments.tmin is None and data.tmin < 0 < data.tmax:
            options["tmin"] = 0.0
        if len(arguments.events or ()) == 2 == len(data.event_id):
            name = " against ".join(data.event_id)
            data, reference = (data[data.events[:, 2] == code] for code in data.event_id.values())
    with session.output(file_names([name])) as draft:
        fit = fit_power(data, forward, reference, band=arguments.band or (8, 13), **options)
        title = f"Rhythms of {arguments.evoked.name}"
        write_fits(draft, {name: fit}, title, session.subjects_dir, session.steps)
        print(f"{fit.summary(session.subjects_dir)}\n")
