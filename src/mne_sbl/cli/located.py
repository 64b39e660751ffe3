"""``mne-sbl events``, ``mne-sbl movement`` and ``mne-sbl topographies``."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from mne.preprocessing import read_ica

from .. import Movement, fit_events, fit_inverse, fit_movement, fit_topographies, viz
from .._output import safe_names, write_table
from ..meeg.inputs.files import read_file
from ..viz.located_sources import Located
from ..viz.markup import Section, paragraph
from .arguments import model_options
from .results import REPORT
from .session import Session


def events(arguments: argparse.Namespace) -> None:
    """Fit the events, and follow the source of each cluster."""
    session = Session(arguments)
    if isinstance(data := session.read(), list):
        raise ValueError("RECORDING has averages. Pass trials, or a recording with annotations.")
    session.filter(data)
    forward = session.find_head(data)
    with session.output([REPORT]) as draft:
        found = fit_events(data, forward, events=arguments.events, **model_options(arguments))
        fits = [fit for fit in found.clusters if fit.sources]
        paths = {fit.evokeds[0].comment: fit_movement(fit, forward) for fit in fits}
        _write(draft, {"events": found, **paths}, session)


def movement(arguments: argparse.Namespace) -> None:
    """Fit each condition, and follow its strongest source."""
    session, paths = Session(arguments), {}
    conditions = session.conditions()
    with session.output([REPORT]) as draft:
        for name, (evoked, forward, noise) in conditions.items():
            if (fit := fit_inverse(evoked, forward, noise, **model_options(arguments))).sources:
                paths[name] = fit_movement(fit, forward)
            else:
                print(f"== {name} ==\nNo source was found, so there is none to follow.")
        _write(draft, paths, session)


def topographies(arguments: argparse.Namespace) -> None:
    """Fit an ICA's components, or each sample of each Evoked."""
    session = Session(arguments)
    if "ica.fif" in arguments.evoked.name:
        if arguments.bads or Path(arguments.montage or "").suffix:
            raise ValueError("An ICA has its own channels: --bads and a montage file are not used.")
        maps = [read_file(read_ica, arguments.evoked, "RECORDING", "an ICA (-ica.fif)")]
    elif not isinstance(maps := session.read(), list):
        raise ValueError("RECORDING must be an ICA (-ica.fif), or maps as averages (-ave.fif).")
    forward = session.find_head(maps)
    with session.output([REPORT]) as draft:
        fits = {f"maps-{n}": fit_topographies(each, forward) for n, each in enumerate(maps)}
        _write(draft, fits, session)


def _write(draft: Path, results: Mapping[str, Located], session: Session) -> None:
    anatomy, title = session.subjects_dir, session.arguments.evoked.name
    for stem, (name, result) in zip(safe_names(results), results.items(), strict=True):
        print(f"== {name} ==\n{result}")
        write_table(draft / f"{stem}.csv", result.table(anatomy))
        if isinstance(result, Movement):
            result.fit.save(draft / f"{stem}-sbl.h5")
            viz.animate_fit(result.fit, draft / f"{stem}.gif", subjects_dir=anatomy)
    report = viz.make_report([*results.values()], title=title, subjects_dir=anatomy)
    steps = (paragraph(f"{step}: {text}") for step, text in session.steps.items())
    Section(report, "Inputs")("Steps", *steps)
    report.save(draft / REPORT, open_browser=False)
