"""Print how well the error bars hold on simulated cases, and draw the calibration plot.

Each true source is paired with a fitted one. A true source with no fitted one within 30 mm has no
region, and counts as not covered. For example: ``python calibration.py --plot calibration.png``.
"""

import argparse

import mne
import numpy as np
import scores
from cases import FIRST_SEED, make_case, seeds
from timing import print_table

from mne_sbl import fit_inverse

LEVELS = np.array([0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99])
#: Metres within which a fitted source stands for a true one.
PAIRED = 0.03


def radius(case, source, region):
    """Return the distance from the source to the farthest place of its region, in mm."""
    return 1e3 * np.linalg.norm(case.forward["source_rr"][region] - source.position, axis=1).max()


def band_coverage(case, index, source):
    """Return the share of the true time course in the 95% band: all of it, and where it is on."""
    true = case.time_courses[index]
    true = true * np.sign(true @ source.time_course)
    low, high = source.band(0.95)
    inside = (low <= true) & (true <= high)
    return inside.mean(), inside[np.abs(true) > 0.2 * np.abs(true).max()].mean()


def focal_rows(cases, use_covariance):
    """Return the table's rows, and the coverage at each level by modality."""
    covered, radii, bands = {}, [], []
    for case in cases:
        fit = fit_inverse(case.evoked, case.forward, case.noise_cov if use_covariance else None)
        paired = dict(scores.matches(case, fit.sources, PAIRED))
        for index, nearest in enumerate(case.nearest):
            source = paired.get(index)
            hits = [source is not None and nearest in source.region(level) for level in LEVELS]
            covered.setdefault(case.modality, []).append(hits)
            if source is not None:
                radii.append(radius(case, source, source.region(0.95)))
                bands.append(band_coverage(case, index, source))
    at_95 = np.concatenate(list(covered.values()))[:, LEVELS == 0.95]
    whole, active = np.mean(bands, axis=0)
    words = "with a covariance" if use_covariance else "no covariance"
    rows = [
        (
            f"95% regions that hold the true source, {words} ({len(at_95)} sources)",
            f"{at_95.mean():.1%} ({at_95.sum() / len(radii):.1%} of those found)",
            "≥ 90%",
        ),
        ("Their median radius", f"{np.median(radii):.1f} mm", "≤ 12 mm"),
        ("95% bands", f"{whole:.1%} ({active:.1%} while the source is on)", "90-99%"),
    ]
    return rows, {name: np.mean(hits, axis=0) for name, hits in covered.items()}


def patch_rows(focal, extended):
    right, ratios = {"dipoles": [], "patches": []}, []
    held, spans = {"dipoles": [], "patches": []}, []
    for family, cases in (("dipoles", focal), ("patches", extended)):
        for case in cases:
            data = case.evoked, case.forward, case.noise_cov
            dipoles, patches = fit_inverse(*data), fit_inverse(*data, components="patches")
            right[family].append(
                (patches.log_evidence > dipoles.log_evidence) == (family == "patches")
            )
            for index, source in scores.matches(case, patches.sources, PAIRED):
                low, high = source.area_interval()
                area = 1e4 * case.areas[index] * (family == "patches")
                held[family].append(low <= area <= high)
                if family == "patches":
                    ratios.append(source.area / area)
                    spans.append((low / area, high / area))
    parts = ", ".join(f"{name} {np.mean(hits):.0%}" for name, hits in right.items())
    within = np.mean((np.array(ratios) > 0.5) & (np.array(ratios) < 2))
    return [
        (
            "Evidence picks the generating family",
            f"{np.mean(right['dipoles'] + right['patches']):.0%} ({parts})",
            "≥ 85%",
        ),
        (
            "Median area over the true area",
            f"{np.median(ratios):.2f} ({within:.0%} within a factor of 2)",
            "0.5-2",
        ),
        (
            "95% intervals that hold the true area",
            ", ".join(f"{name} {np.mean(hits):.0%}" for name, hits in held.items()),
            "≥ 90%",
        ),
        ("A patch's interval over its true area, medians", np.median(spans, axis=0).round(2), ""),
    ]


def plot(coverage, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(4, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.plot([45, 100], [45, 100], color="0.6", linestyle="--", label="perfect")
    for name, hits in coverage.items():
        axes.plot(100 * LEVELS, 100 * hits, marker="o", markersize=4, label=name.upper())
    axes.set(xlabel="Level of the region (%)", ylabel="True sources inside it (%)")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", choices=FIRST_SEED, default="report")
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--plot", help="where to write the calibration plot")
    args = parser.parse_args()
    mne.set_log_level("error")
    focal = [make_case(seed) for seed in seeds(args.seeds, args.cases)]
    extended = [make_case(seed, "extended") for seed in seeds(args.seeds, args.cases)]
    rows, coverage = focal_rows(focal, True)
    rows += focal_rows(focal, False)[0] + patch_rows(focal, extended)
    print_table(("check", "measured", "target"), rows)
    if args.plot:
        plot(coverage, args.plot)


if __name__ == "__main__":
    main()
