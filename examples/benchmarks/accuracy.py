"""Print the default model's accuracy on simulated cases, each figure beside its target.

Errors are mean earth mover's distances. ``cases.py`` describes the cases and ``peers.py`` how the
other solvers are run. For example: ``python accuracy.py focal noise --seeds tune --cases 15``.
"""

import argparse
from functools import cache

import mne
import numpy as np
import peers
import scores
from cases import FIRST_SEED, STRESS, make_case, seeds

from mne_sbl import fit_inverse

N_NOISE = 100


def with_covariance(case):
    return fit_inverse(case.evoked, case.forward, case.noise_cov)


def without_covariance(case):
    return fit_inverse(case.evoked, case.forward)


def without_baseline(case):
    return fit_inverse(case.evoked.copy().crop(tmin=0), case.forward, baseline=None)


def plain_sbl(case):
    response = case.evoked.copy().crop(tmin=0)
    return fit_inverse(response, case.forward, case.noise_cov, hyperprior="sbl")


def with_patches(case):
    return fit_inverse(case.evoked, case.forward, case.noise_cov, components="patches")


class Benchmark:
    """The table's sections. Each yields rows of (check, measured, target, whether it is met)."""

    def __init__(self, purpose, limit, run_peers):
        self.purpose, self.limit, self.run_peers = purpose, limit, run_peers
        self.cases = cache(self._cases)
        self.results = cache(self._results)

    def _cases(self, kind):
        counts = {"focal": peers.N_FOCAL, "extended": peers.N_FOCAL, "noise": N_NOISE}
        count = counts.get(kind, peers.N_STRESS)
        return [make_case(seed, kind) for seed in seeds(self.purpose, min(count, self.limit))]

    def _results(self, method, kind):
        """Return each case's error, and the amplitude biases of its well-found MEG sources."""
        errors, biases = [], []
        for case in self.cases(kind):
            fit = method(case)
            errors.append(scores.emd(case, fit.to_stc(active_only=True)))
            if case.modality == "meg" and method is with_covariance:
                biases += scores.amplitude_biases(case, fit.sources)
        return np.array(errors), biases

    def error_row(self, check, method, kind, limit, target):
        cases, (errors, _) = self.cases(kind), self.results(method, kind)
        modalities = np.array([case.modality for case in cases])
        measured = f"{errors.mean():.1f} mm"
        if len(set(modalities)) > 1:
            parts = (
                f"{name} {errors[modalities == name].mean():.1f}" for name in np.unique(modalities)
            )
            measured += f" ({', '.join(parts)})"
        met = None if np.isnan(limit) else errors.mean() <= limit
        return f"{check} ({len(cases)} cases)", measured, target, met

    def irmxne(self, kind, count=None):
        """Return irMxNE's mean error at its best alpha, and the words for it."""
        alpha, errors, tried = peers.best_irmxne(self.cases(kind)[:count], compute=self.run_peers)
        if np.isnan(errors).any():
            return np.nan, "irMxNE, not cached"
        return errors.mean(), f"irMxNE's {errors.mean():.1f} mm (alpha {alpha} of {tried})"

    def focal(self):
        yield self.error_row("Focal, with a covariance", with_covariance, "focal", 6.5, "≤ 6.5 mm")
        peer, words = self.irmxne("focal")
        yield self.error_row(
            "The same", with_covariance, "focal", peer / 2, f"under half of {words}"
        )

    def no_covariance(self):
        yield self.error_row("Focal, no covariance", without_covariance, "focal", 11, "≤ 11 mm")

    def no_baseline(self):
        plain = self.results(plain_sbl, "focal")[0].mean()
        target = f"under plain SBL's {plain:.1f} mm with the covariance"
        yield self.error_row(
            "Focal, no covariance or baseline", without_baseline, "focal", plain, target
        )

    def noise(self):
        cases = self.cases("noise")
        for words, method in (("with a", with_covariance), ("no", without_covariance)):
            empty = np.mean([not method(case).sources for case in cases])
            check = f"Pure noise, {words} covariance ({len(cases)} cases)"
            yield check, f"{empty:.0%} empty", "≥ 95%", empty >= 0.95

    def amplitude(self):
        _, biases = self.results(with_covariance, "focal")
        bias = np.median(biases) if biases else np.nan
        check = f"Amplitude of the {len(biases)} MEG sources found within 10 mm"
        yield check, f"median bias {bias:+.1%}", "within 15%", abs(bias) <= 0.15

    def stress(self):
        for kind in STRESS:
            peer, words = self.irmxne(kind)
            yield self.error_row(f"Stress: {kind}", with_covariance, kind, peer, f"≤ {words}")

    def patches(self):
        peer = self.irmxne("extended", peers.N_EXTENDED)[1]
        target = f"≤ 6 mm; compare {peer} on the first {peers.N_EXTENDED}"
        yield self.error_row("Extended, with patches", with_patches, "extended", 6, target)
        yield self.error_row("Focal, with patches", with_patches, "focal", 9, "≤ 9 mm")

    def other_peers(self):
        ours, _ = self.results(with_covariance, "focal")
        for method, alpha, count in peers.OTHERS:
            cases = self.cases("focal")[:count]
            peer = np.mean([peers.score(c, method, alpha, compute=self.run_peers) for c in cases])
            name = method if alpha is None else f"{method}, alpha {alpha}"
            words = "not cached" if np.isnan(peer) else f"{peer:.1f} mm"
            check = f"Focal, beside {name} ({len(cases)} cases)"
            yield check, f"{ours[:count].mean():.1f} mm", f"peer: {words}", None


SECTIONS = [
    "focal",
    "no-covariance",
    "no-baseline",
    "noise",
    "amplitude",
    "stress",
    "patches",
    "other-peers",
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--seeds", choices=FIRST_SEED, default="report")
    parser.add_argument("--cases", type=int, default=N_NOISE, help="at most this many a row")
    parser.add_argument("--cached-peers", action="store_true", help="never run a peer")
    args = parser.parse_args()
    if unknown := set(args.sections) - set(SECTIONS):
        parser.error(f"unknown section {unknown.pop()}: choose from {', '.join(SECTIONS)}")
    if args.cases < 1:
        parser.error("--cases must be 1 or more")
    mne.set_log_level("error")
    benchmark = Benchmark(args.seeds, args.cases, not args.cached_peers)
    print("| check | measured | target | met |\n|---|---|---|---|")
    for section in args.sections or SECTIONS:
        for *cells, met in getattr(benchmark, section.replace("-", "_"))():
            verdict = "" if met is None else "yes" if met else "**no**"
            print("|", " | ".join([*cells, verdict]), "|", flush=True)


if __name__ == "__main__":
    main()
