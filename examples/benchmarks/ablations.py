"""Print what the default model loses on real recordings when each of its parts is switched off.

    MNE_SBL_DATA=<folder of recordings> python examples/benchmarks/ablations.py [--cases 60]

The cases and scores are those of ``real.py``. Each part is tried where it is meant to help.
"""

import argparse
from contextlib import ExitStack
from unittest.mock import patch

import mne
import numpy as np
import real_cases
import scores
from joblib import Parallel, delayed
from levels import LEVELS, average_and_noise
from threadpoolctl import threadpool_limits
from timing import print_table

from mne_sbl import fit_inverse
from mne_sbl.core.sources import tiles

_ENVELOPES = tiles._envelopes
#: For each level and part, what to replace in ``mne_sbl``.
ABLATIONS = {
    ("trials", "Nothing"): {},
    ("trials", "Tiles that are brief in time"): {
        "core.sources.tiles._envelopes": lambda *given: [next(_ENVELOPES(*given))]
    },
    ("trials", "A covariance for each band"): {
        "core.noise.measure.from_segments": lambda bands, fixed: (
            [np.eye(len(fixed[0]))] * len(bands)
        )
    },
    ("cov", "Nothing"): {},
    ("cov", "The charge for misjudged noise"): {"core.sources.model.MISFIT": (1e-9,) * 3},
    ("cov", "The noise's levels"): {"core.sources.model.LEVEL_DOF": ((1e9,) * 3,) * 3},
    ("cov", "Bursts"): {f"core.sources.{each}.BURST_DOF": 1e9 for each in ("model", "variances")},
    ("cov", "Leaving the baseline out of the covariance"): {
        "meeg.noise.estimate.left_out": lambda covariance, *_: covariance
    },
    ("cov", "The forward's error"): {"core.sources.data.FORWARD_ERROR": 1e-3},
    ("alone", "Nothing"): {},
    ("alone", "Ongoing activity"): {"core.sources.model.Model.kinds": (False,)},
    ("alone", "Artefacts and the baseline's rhythms"): {"core.noise.measure.MOST_ARTEFACT": 0.0},
    ("alone", "The baseline's bound on slow noise"): {
        "core.noise.measure.bounded_by_baseline": lambda frame, _: frame
    },
}


def score(seed):
    """For each ablation, return the false alarm, the planted, found and false, and the error."""
    with mne.use_log_level("error"), threadpool_limits(1):
        people = real_cases.EVERYONE
        null, case = (
            real_cases.null_trials(seed, "broad", people),
            real_cases.planted_dipoles(seed, people),
        )
        inputs = {
            level: [average_and_noise(c.epochs, level) for c in (null, case)] for level in LEVELS
        }
        rows = []
        for (level, _), changes in ABLATIONS.items():
            with ExitStack() as stack:
                for name, value in changes.items():
                    stack.enter_context(patch(f"mne_sbl.{name}", value))
                empty, fit = (
                    fit_inverse(evoked, each.forward, noise)
                    for each, (evoked, noise) in zip((null, case), inputs[level], strict=True)
                )
            error = scores.emd(case, fit.to_stc(active_only=True))
            counts = len(case.positions), *scores.found_and_false(case, fit.sources)
            rows.append((bool(empty.sources), *counts, error))
        return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    means = np.mean(Parallel(args.jobs)(map(delayed(score), range(args.cases))), axis=0)
    rows = (
        (
            LEVELS[level],
            part,
            f"{alarms:.0%}",
            f"{found / planted:.0%}",
            f"{false:.2f}",
            f"{error:.1f}",
        )
        for (level, part), (alarms, planted, found, false, error) in zip(
            ABLATIONS, means, strict=True
        )
    )
    print_table(
        ("noise", "switched off", "false alarms", "found", "false a fit", "error, mm"), rows
    )


if __name__ == "__main__":
    main()
