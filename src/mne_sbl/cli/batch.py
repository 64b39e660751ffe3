"""``mne-sbl batch``: fit every subject of a study, and combine the results."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from .arguments import add_model, add_output, model_options

if TYPE_CHECKING:
    from ..study import Study

_DESCRIPTION = """Fit each subject's conditions together, then write a group map, table and report.
Run it again to resume: only subjects that are new, changed or failed are fitted, unless
--overwrite is given. The exit status is 1 if any subject failed."""
_BIDS_OPTIONS = ("task", "session", "datatype", "acquisition")


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    """Add the command's parser."""
    parser = commands.add_parser("batch", help="fit many subjects", description=_DESCRIPTION)
    add = parser.add_argument
    add("evoked", nargs="?", metavar="EVOKED", help="such as 'data/{subject}-ave.fif', or -epo.fif")
    add("forward", nargs="?", metavar="FORWARD", help="a pattern, or one file that all share")

    add = parser.add_argument_group("input").add_argument
    add(
        "--cov",
        metavar="PATTERN",
        help="the noise: covariances, -epo.fif or raw FIF files (default: the trials of EVOKED, "
        "or else its baseline); with "
        "--bids-pipeline, one of epochs (the default), emptyroom, rest, custom or none",
    )
    add("--subjects", nargs="+", metavar="NAME", help="default: all that have an EVOKED file")
    add(
        "--condition",
        action="append",
        metavar="NAME",
        help="a condition's name, its tags, or its number from 0; may be repeated (default: "
        "all but combinations of others, or one average of all the trials)",
    )

    add = parser.add_argument_group("MNE-BIDS-Pipeline, in place of the patterns").add_argument
    add("--bids-pipeline", type=Path, metavar="DIR", help="its deriv_root")
    add("--task", metavar="LABEL", help="required")
    add("--session", metavar="LABEL")
    add("--acquisition", metavar="LABEL")
    add("--datatype", choices=["meg", "eeg"], help="default: meg")
    add_model(parser)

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
    add_output(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    """Fit the subjects, list those that failed, and combine the others."""
    from ..study import fit_group, group_result, run_study
    from ..study.group import RADIUS, check_radius, remove_saved

    radius = RADIUS if arguments.radius is None else arguments.radius / 1e3
    check_radius(radius)
    if any(len(names) > 2 for names in arguments.test):
        raise ValueError("--test takes one condition or two. Repeat it for further tests.")
    if arguments.no_morph and (arguments.fit_group or arguments.test):
        raise ValueError("--fit-group and --test need a common anatomy. Leave out --no-morph.")
    if arguments.fit_group and arguments.radius is not None:
        raise ValueError("--fit-group learns how far sources scatter. Leave out --radius.")
    workers = {"n_jobs": arguments.jobs, "scheduler": arguments.scheduler}
    options = model_options(arguments) | {"overwrite": arguments.overwrite}
    result = run_study(_study(arguments), arguments.out, **workers, **options)
    print(result, flush=True)
    folder, is_saved = arguments.out.expanduser() / "group", False
    try:
        if result.fits:
            anatomy = {"subjects_dir": arguments.subjects_dir, "subject_to": arguments.subject_to}
            if arguments.fit_group:
                group = fit_group(result, **anatomy, **workers)
            else:
                group = group_result(result, **anatomy, radius=radius, morph=not arguments.no_morph)
            effects = [group.test(*names) for names in arguments.test]
            group.save(folder, effects, overwrite=arguments.overwrite, update=True)
            for each in effects:
                print(each)
            is_saved = True
            print(f"Report: {folder / 'report.html'}")
    finally:
        has_changed = result.failed or len(result.reused) < len(result.fits)
        if not is_saved and has_changed and remove_saved(folder):
            print(f"Removed the group result in {folder}, which was that of an earlier run.")
    return 1 if result.failed else 0


def _study(arguments: argparse.Namespace) -> Study:
    from ..study import Study

    shared = {"subjects": arguments.subjects, "conditions": arguments.condition}
    labels = {name: value for name in _BIDS_OPTIONS if (value := getattr(arguments, name))}
    if arguments.bids_pipeline and arguments.task and not arguments.evoked:
        kind = None if arguments.cov == "none" else arguments.cov or "epochs"
        return Study.from_bids_pipeline(arguments.bids_pipeline, noise_cov=kind, **labels, **shared)
    if arguments.forward and not (arguments.bids_pipeline or labels):
        return Study(arguments.evoked, arguments.forward, arguments.cov, **shared)
    raise ValueError("Give either EVOKED and FORWARD, or --bids-pipeline and --task.")
