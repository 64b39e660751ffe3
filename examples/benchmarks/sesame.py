"""Compare our 95% regions with those of SESAME, a Monte Carlo sampler of dipole models.

SESAME is given the covariance and every fourth sample of the response, and otherwise keeps its
defaults, among them a noise level set from the data's peak. It is slow, so its results are kept on
disk. Its region is the fewest places that hold 95% of a dipole's probability map. As in
``calibration.py``, a true source with no fitted one within 30 mm counts as not covered.
"""

import argparse
import hashlib
import io
import json
import time
from contextlib import redirect_stdout
from importlib.metadata import version
from types import SimpleNamespace
from unittest.mock import patch

import mne
import numpy as np
import scores
import setups
from calibration import PAIRED, radius
from cases import make_case, seeds
from peers import DECIMATION
from sesameeg.mne import prepare_sesame
from timing import print_table

from mne_sbl import fit_inverse

LEVEL = 0.95
#: SESAME's own default.
PARTICLES = 100


def ours(case):
    """Return each source's location and region, and the CPU seconds that they took."""
    start = time.process_time()
    sources = fit_inverse(case.evoked, case.forward, case.noise_cov).sources
    found = [(source.vertices[0], source.region(LEVEL)) for source in sources]
    return found, time.process_time() - start


def sesame(case, particles):
    """Return the same for SESAME, from the cache if it is there."""
    settings = (particles, DECIMATION, LEVEL, version("sesameeg"))
    fingerprint = f"{settings} {np.linalg.norm(case.evoked.data):.5e}"
    name = f"sesame-{case.seed}-{hashlib.sha256(fingerprint.encode()).hexdigest()[:12]}.json"
    path = setups.cached(name, lambda path: path.write_text(json.dumps(_sample(case, particles))))
    return json.loads(path.read_text())


def _sample(case, particles):
    # SESAME's own ``subsample`` is applied twice, so the data are decimated here.
    evoked = case.evoked.copy().crop(tmin=0).decimate(DECIMATION)
    np.random.seed(case.seed)  # noqa: NPY002  (SESAME draws from the global generator)
    start = time.process_time()
    # It also calls np.in1d, which NumPy has replaced with np.isin.
    with redirect_stdout(io.StringIO()), patch.object(np, "in1d", np.isin, create=True):
        sampler = prepare_sesame(case.forward, evoked, particles, noise_cov=case.noise_cov)
        sampler.apply_sesame()
    found = []
    for probability in sampler.pmap[-1]:
        order = np.argsort(-probability)
        count = np.searchsorted(np.cumsum(probability[order]), LEVEL * probability.sum()) + 1
        found.append((int(order[0]), order[:count].tolist()))
    return found, time.process_time() - start


def column(cases, results):
    """Return one method's figures, by name."""
    errors, covered, radii, sizes = [], [], [], []
    for case, (found, _) in zip(cases, results, strict=True):
        places = case.forward["source_rr"]
        sources = [SimpleNamespace(position=places[at], region=region) for at, region in found]
        for index, source in scores.matches(case, sources, PAIRED):
            errors.append(1e3 * np.linalg.norm(source.position - case.positions[index]))
            covered.append(case.nearest[index] in source.region)
            radii.append(radius(case, source, source.region))
            sizes.append(len(source.region))
    n_true, n_fitted = sum(len(c.nearest) for c in cases), sum(len(r[0]) for r in results)
    return {
        "True sources found": f"{len(errors)} of {n_true}",
        "Fitted sources that match none": n_fitted - len(errors),
        "Location error, median (mean)": f"{np.median(errors):.1f} ({np.mean(errors):.1f}) mm",
        "True sources in their 95% region": (
            f"{sum(covered) / n_true:.0%} ({np.mean(covered):.0%} of those found)"
        ),
        "Median radius of a region": f"{np.median(radii):.1f} mm",
        "Median locations in a region": f"{np.median(sizes):.0f}",
        "Median CPU time a case": f"{np.median([seconds for _, seconds in results]):.2g} s",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10)
    parser.add_argument("--particles", type=int, default=PARTICLES)
    args = parser.parse_args()
    mne.set_log_level("error")
    cases = [make_case(seed) for seed in seeds("report", args.cases)]
    theirs = column(cases, [sesame(case, args.particles) for case in cases])
    mine = column(cases, [ours(case) for case in cases])
    rows = [(name, mine[name], theirs[name]) for name in mine]
    print_table(("", "mne-sbl", f"SESAME, {args.particles} particles"), rows)


if __name__ == "__main__":
    main()
