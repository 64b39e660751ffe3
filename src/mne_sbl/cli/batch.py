"""``mne-sbl batch``: fit every subject of a study, and combine the results."""

import argparse

from ..study import Study, fit_group, group_result, run_study
from ..study.group import RADIUS, check_radius, remove_saved
from .arguments import model_options

_BIDS_OPTIONS = ("task", "session", "datatype", "acquisition")


def run(arguments: argparse.Namespace) -> int:
    """Fit the subjects, list those that failed, and combine the others."""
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
    shared = {"subjects": arguments.subjects, "conditions": arguments.condition}
    labels = {name: value for name in _BIDS_OPTIONS if (value := getattr(arguments, name))}
    if arguments.bids_pipeline and arguments.task and not arguments.evoked:
        kind = None if arguments.cov == "none" else arguments.cov or "epochs"
        return Study.from_bids_pipeline(arguments.bids_pipeline, noise_cov=kind, **labels, **shared)
    if arguments.forward and not (arguments.bids_pipeline or labels):
        return Study(arguments.evoked, arguments.forward, arguments.cov, **shared)
    raise ValueError("Give either EVOKED and FORWARD, or --bids-pipeline and --task.")
