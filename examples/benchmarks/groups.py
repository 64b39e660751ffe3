"""The group model and its tests on the ten "motor" people, each beside its target.

    python examples/benchmarks/groups.py [null effect weak prevalence cue movement speed]

MNE_SBL_DATA names the folder of recordings. ``speed`` needs the extra ``dask``.
"""

import argparse
import time
import warnings

import mne
import nibabel as nib
import numpy as np
from group_cases import heads, planted, recordings, trials
from group_peer import cluster_p_value
from setups import data_folder
from timing import peak_memory, print_table

from mne_sbl import fit_inverse, fit_power
from mne_sbl.study import fit_group, group_result

#: Metres. A source counts as found if a fitted one lies this close.
FOUND = 0.02
#: A·m: the planted response, and the differences between its conditions that dSPM is given.
RESPONSE, DIFFERENCES = 60e-9, (20e-9, 40e-9)
#: A·m: a source that single fits mostly miss, and one that they mostly find.
WEAK, CLEAR = 12e-9, 30e-9
#: Hz, and the hand areas in MNI millimetres.
BAND, HAND_AREAS = (8, 26), {"left": (-38, -22, 56), "right": (38, -22, 56)}
#: The trials of the null studies' two conditions.
COUNTS = ((30, 10), (8, 32), (25, 15))


def least_p(effects):
    return min((row["p_value"] for row in effects.table()), default=1.0)


def share(flags):
    return f"{np.mean(flags):.0%} of {len(flags)}"


def nearest(group, place):
    """Return the site that is nearest a place and its distance, or None and infinity."""
    pairs = [(site, np.linalg.norm(site.position - place)) for site in group.sites]
    return min(pairs, key=lambda pair: pair[1], default=(None, np.inf))


def alone(conditions, noise):
    evokeds = [each.average() for each in conditions.values()]
    for evoked, name in zip(evokeds, conditions, strict=True):
        evoked.comment = name
    return fit_inverse(evokeds, heads()[0], noise)


def null(seeds):
    cued = {name: trials(name, ["left", "right"]) for name in recordings()}
    covariances = {n: mne.compute_covariance(each, tmax=0) for n, each in cued.items()}
    hits = {"paired": [], "between groups": [], "covariate": [], "separate fits, paired": []}
    for seed in seeds(100):
        rng, people = np.random.default_rng(seed), {}
        for name, epochs in cued.items():
            first, second = COUNTS[seed % len(COUNTS)]
            rows = np.split(rng.permutation(len(epochs))[: first + second], [first])
            people[name] = {c: epochs[np.sort(each)] for c, each in zip("ab", rows, strict=True)}
        group, order = fit_group(people, heads()[0]), rng.permutation(len(people))
        tests = [group.test("a", "b", **each) for each in ({}, {"groups": order < 4})]
        tests.append(group.test("a", "b", covariate=order))
        if not seed % 2:
            fits = {name: alone(each, covariances[name]) for name, each in people.items()}
            tests.append(group_result(fits).test("a", "b"))
        for found, effects in zip(hits.values(), tests, strict=False):
            found.append(least_p(effects) <= 0.05)
    for design, found in hits.items():
        yield f"Null studies with an effect, {design}", share(found), "at most 8%"
    sites = [bool(fit_group(planted(seed, (0, 0))[0], heads()[0]).sites) for seed in seeds(20)]
    yield "Studies of noise alone with a site", share(sites), ""


def effect(seeds):
    errors = []
    for difference in DIFFERENCES:
        ours, theirs, sides = [], [], np.array([0.5, -0.5])
        for seed in seeds(20):
            people, place, _ = planted(seed, RESPONSE + difference / 2 * sides)
            group = fit_group(people, heads()[0])
            row = (group.test("a", "b").table() or [{"p_value": 1.0}])[0]
            if row["p_value"] <= 0.05:
                errors.append(np.linalg.norm(group.sites[row["site"] - 1].position - place))
            ours.append(row["p_value"] <= 0.05 and errors[-1] < FOUND)
            theirs.append(cluster_p_value(planted(seed, RESPONSE + difference * sides)[0]) <= 0.05)
        target = f"dSPM at {1e9 * difference:.0f} nAm: {share(theirs)}"
        yield f"Power for a difference of {0.5e9 * difference:.0f} nAm", share(ours), target
    text = f"median {1e3 * np.median(errors):.1f} mm; {share(np.less(errors, 0.012))} within 12"
    yield "Error of the significant site", text, "12 mm"


def weak(seeds):
    singles, groups = [], []
    to_head = heads()[0]["mri_head_t"]
    for seed in seeds(30):
        people, place, _ = planted(seed, (WEAK, WEAK))
        groups.append(nearest(fit_group(people, heads()[0]), place)[1] < FOUND)
        for each in people[seed % 2 :: 2]:
            gaps = [
                np.linalg.norm(source.position - mne.transforms.apply_trans(to_head, place))
                for source in alone(each, list(each.values())).sources
            ]
            singles.append(min(gaps, default=np.inf) < 1.5 * FOUND)
    yield (
        f"{1e9 * WEAK:.0f} nAm found by single fits, within 30 mm",
        share(singles),
        "under a third",
    )
    yield "The same found by the group, within 20 mm", share(groups), "90%"


def prevalence(seeds):
    for truth in (0.3, 0.5, 0.7):
        estimates, invented = [], []
        for seed in seeds(10):
            people, place, has_source = planted(seed, (CLEAR, CLEAR), truth)
            site, distance = nearest(fit_group(people, heads()[0]), place)
            if distance < FOUND:
                estimates.append(site.prevalence)
                invented += [str(n) in site.subjects for n in np.flatnonzero(~has_source)]
        close = share(np.abs(np.subtract(estimates, truth)) <= 0.2)
        text = f"mean {np.mean(estimates):.2f}; {close} sites found; invented in {share(invented)}"
        yield f"Prevalence of {truth}, in 10 studies", text, "within 0.2"


def cue(seeds):
    cued, names = {n: trials(n, ["left", "right"]) for n in recordings()}, _atlas()
    for title, half in (("odd", slice(0, None, 2)), ("even", slice(1, None, 2))):
        group = fit_group({name: {"cue": each[half]} for name, each in cued.items()}, heads()[0])
        for row in group.test("cue").table():
            place = [row[f"{axis}_mm"] for axis in "xyz"]
            text = (
                f"{names(place)} at {np.round(place).astype(int).tolist()}, "
                f"{row['start_ms']:.0f} to {row['stop_ms']:.0f} ms, p = {row['p_value']:.3f}"
            )
            yield f"Visual cue, {title} trials", text, "occipital or parietal, in both halves"


def _atlas():
    """Return a function that names the vertex of fsaverage5 that is nearest a place in mm."""
    forward, places, names = heads()[0], [], []
    to_mri = mne.transforms.invert_transform(forward["mri_head_t"])
    for hemi, space in zip(("lh", "rh"), forward["src"], strict=True):
        path = data_folder() / "fsaverage" / "label" / f"{hemi}.aparc.annot"
        indices, _, labels = nib.freesurfer.read_annot(path)
        places.append(1e3 * mne.transforms.apply_trans(to_mri, space["rr"]))
        names += [labels[index].decode() for index in indices[: len(space["rr"])]]
    return lambda place: names[np.linalg.norm(np.vstack(places) - place, axis=1).argmin()]


def _power_group(states):
    return group_result(
        {
            name: fit_power(data, heads()[0], rest, band=BAND)
            for name, (data, rest) in states.items()
        }
    )


def movement(seeds):
    kinds = (["left", "right"], ["rest"])
    states = {n: [trials(n, each, 0.5, 3.5, None) for each in kinds] for n in recordings()}
    rows = [row for row in _power_group(states).test().table() if row["p_value"] <= 0.05]
    for side, area in HAND_AREAS.items():
        gaps = [
            (np.linalg.norm([row[f"{axis}_mm"] for axis in "xyz"] - np.array(area)), number)
            for number, row in enumerate(rows)
            if row["effect"] < 0
        ]
        gap, number = min(gaps)
        text = "{:.0f} mm, {effect:.1f} dB, p = {p_value:.3f}".format(gap, **rows[number])
        yield f"Movement: nearest significant decrease to the {side} hand area", text, "20 mm"
    yield "Movement: significant sites", len(rows), ""


def speed(seeds):
    from distributed import LocalCluster

    people = planted(seeds(1)[0], (1.2 * CLEAR, 0.8 * CLEAR), n_people=200)[0]

    def job(count, **options):
        fit_group(people[:count], heads()[0], **options).test("a", "b").table()

    def seconds(clock, count, **options):
        start = clock()
        job(count, **options)
        return clock() - start

    few, many = (seconds(time.process_time, count) for count in (20, 200))
    yield "20 people, fit and test, processor time", f"{few:.1f} s", "60 s"
    yield "200 people", f"{many / few:.1f} times that", "12"
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=1, **local) as cluster, cluster.get_client() as client:
        job(3, scheduler=client)
        few, many = (seconds(time.perf_counter, count, scheduler=client) for count in (20, 200))
    yield "On one Dask worker, by the clock", f"{few:.1f} s, and {many / few:.1f} times that", "12"
    few, many = (peak_memory(lambda count=count: job(count)) / 1e6 for count in (10, 40))
    yield "Peak memory for 10 and 40 people", f"{few:.0f} and {many:.0f} MB", ""


PARTS = {part.__name__: part for part in (null, effect, weak, prevalence, cue, movement, speed)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"among {', '.join(PARTS)}")
    parser.add_argument("--seed", type=int, default=1000, help="that of the first study")
    parser.add_argument("--most", type=int, default=100, help="studies in a row of the table")
    arguments = parser.parse_args()
    mne.set_log_level("error")
    warnings.simplefilter("ignore", RuntimeWarning)

    def seeds(count):
        return range(arguments.seed, arguments.seed + min(count, arguments.most))

    rows = (row for name in arguments.parts or PARTS for row in PARTS[name](seeds))
    print_table(("Check", "Result", "Target"), rows)
