"""Score ``fit_power`` and ``region_time_courses`` on real EEG, beside MNE's beamformers.

    MNE_SBL_DATA=<folder of recordings> python examples/benchmarks/rhythms.py [PART ...]

The parts are movement, eyes, nulls, planted, regions and speed. The beamformers use one filter for
both states, with 5% regularisation, the orientation of most power and unit noise gain. Their map is
the ratio of the two powers, and they are told how many rhythms were planted.
"""

import argparse

import mne
import nibabel as nib
import numpy as np
import rhythm_cases as cases
from mne.beamformer import apply_dics_csd, apply_lcmv_cov, make_dics, make_lcmv
from mne.time_frequency import CrossSpectralDensity, csd_fourier, csd_multitaper
from real_cases import continuous_names
from real_heads import from_mni
from setups import data_folder
from threadpoolctl import threadpool_limits
from timing import best_time, print_table

from mne_sbl import fit_inverse, fit_power

HANDS = [(-38, -22, 56), (38, -22, 56)]
MOVEMENT_BAND = (8, 26)
#: Millimetres: the error of an empty fit, and the least gap between a beamformer's peaks.
EMPTY, PEAK_GAP = 80, 25
FILTER = {"reg": 0.05, "pick_ori": "max-power", "weight_norm": "unit-noise-gain"}


def covariance(epochs, band):
    data = np.hstack(epochs.copy().filter(*band, method="iir").get_data())
    return mne.Covariance(np.cov(data), epochs.ch_names, [], epochs.info["projs"], data.shape[1])


def lcmv(data, forward, reference, band):
    states = [covariance(each, band) for each in (data, reference)]
    filters = make_lcmv(data.info, forward, states[0] + states[1], **FILTER)
    return np.divide(*(apply_lcmv_cov(each, filters).data[:, 0] for each in states))


def dics(data, forward, reference, band, csd=csd_fourier):
    states = [csd(each, *band).mean() for each in (data, reference)]
    mean = (states[0].get_data() + states[1].get_data())[np.triu_indices(len(data.ch_names))] / 2
    both = CrossSpectralDensity(mean[:, None], data.ch_names, states[0].frequencies, 1)
    filters = make_dics(data.info, forward, both, real_filter=True, depth=None, **FILTER)
    return np.divide(*(apply_dics_csd(each, filters)[0].data[:, 0] for each in states))


def gaps(places, others):
    return 1e3 * np.linalg.norm(np.reshape(places, (-1, 1, 3)) - others, axis=2)


def movement(_):
    errors, sides, hands = {}, {}, from_mni(HANDS)
    for name in continuous_names(("motor",)):
        epochs, forward = cases.cued(name)
        grid, moving = forward["source_rr"], (epochs["left", "right"], forward, epochs["rest"])
        falls = [s.position for s in fit_power(*moving, band=MOVEMENT_BAND).sources if s.change < 1]
        errors.setdefault("mne-sbl", []).append(gaps(falls[0], hands).min() if falls else EMPTY)
        # Moving the left fist lowers the power on the right, and the ratio is higher on the left.
        fists = epochs["left"], forward, epochs["right"]
        for label, limit in (("mne-sbl", 0.05), ("mne-sbl, max_p=1", 1)):
            lead = fit_power(*fists, band=MOVEMENT_BAND, max_p=limit).sources[:1]
            side = sum(np.sign(s.position[0] * (1 - s.change)) for s in lead)
            sides.setdefault(label, []).append(side)
        for label, peer in (("DICS", dics), ("LCMV", lcmv)):
            lowest = grid[peer(*moving, MOVEMENT_BAND).argmin()]
            errors.setdefault(label, []).append(gaps(lowest, hands).min())
            logs = np.log(peer(*fists, MOVEMENT_BAND))
            peak = np.abs(logs).argmax()
            sides.setdefault(label, []).append(np.sign(-grid[peak, 0] * logs[peak]))
    rows = ([k, f"{np.median(v):.0f}", np.round(v).astype(int).tolist()] for k, v in errors.items())
    print_table(["leading decrease", "median mm from a hand area", "each person"], rows)
    rows = ([k, v.count(1), v.count(-1), v.count(0)] for k, v in sides.items())
    print_table(["left against right", "contralateral", "ipsilateral", "none"], rows)


def atlas(forward):
    """Return the Desikan-Killiany parcel of each location, and the parcels as labels."""
    parcels, labels = [], []
    for hemi, space in zip(("lh", "rh"), forward["src"], strict=True):
        index, _, names = nib.freesurfer.read_annot(
            data_folder() / f"fsaverage/label/{hemi}.aparc.annot"
        )
        own = index[space["vertno"]]
        parcels += [f"{names[k].decode()}-{hemi}" for k in own]
        labels += [
            mne.Label(space["vertno"][own == k], hemi=hemi, name=f"{names[k].decode()}-{hemi}")
            for k in np.unique(own[own > 0])
        ]
    return np.array(parcels), labels


def eyes(_):
    rows = []
    for name in continuous_names(("eyes",)):
        raw, forward = cases.recording(name)
        closed = raw.annotations.onset[list(raw.annotations.description).index("closed")]
        fit = fit_power(raw, forward, tmin=closed + 1, baseline=(1, closed - 1))
        lead = next(source for source in fit.sources if source.change > 1)
        rows.append([name, atlas(forward)[0][lead.vertices[0]], f"{lead.change:.1f}"])
    print_table(["eyes closed", "leading increase", "change"], rows)


def nulls(seeds):
    found = {}
    for seed in seeds:
        band = list(cases.BANDS.values())[seed % 3]
        _, epochs, forward, rng = cases.sham(seed, -0.6, 1.2)
        first, second = cases.halves(epochs, rng)
        induced = epochs.subtract_evoked()
        narrow = induced.copy().filter(*band, method="iir")
        fits = {
            "halves of the trials": fit_power(first, forward, second, band=band),
            "sham triggers": fit_power(induced, forward, band=band, baseline=(None, 0)),
            "covariances of the halves": fit_power(
                covariance(first, band), forward, covariance(second, band), band=band
            ),
            "sham triggers, fit_inverse": fit_inverse(
                narrow, forward, mne.compute_covariance(narrow, tmax=0), tmin=0
            ),
        }
        for label, fit in fits.items():
            found.setdefault(label, [[], [], []])[seed % 3].append(bool(fit.sources))
    rows = ([k, *(f"{sum(x)} of {len(x)}" for x in v)] for k, v in found.items())
    print_table(["fits with a source", *cases.BANDS], rows)


def peaks(ratio, grid, count):
    places = []
    for _ in range(count):
        places.append(grid[ratio.argmax()])
        is_near = gaps(places[-1], grid)[0] < PEAK_GAP
        ratio = np.where(is_near, 0, ratio)
    return places


def planted(seeds):
    """The error is the mean gap from each planted source to a found one, and the reverse."""
    errors = {}
    for seed in seeds:
        case = cases.planted(seed, coherent=seed % 2)
        given = case.data, case.forward, case.reference
        found = {"mne-sbl": [s.position for s in fit_power(*given, band=case.band).sources]}
        for label, peer in (("DICS", dics), ("LCMV", lcmv)):
            ratio = peer(*given, case.band)
            found[label] = peaks(ratio, case.forward["source_rr"], len(case.positions))
        for label, places in found.items():
            apart = gaps(places, case.positions)
            error = (apart.min(0).mean() + apart.min(1).mean()) / 2 if places else EMPTY
            errors.setdefault(label, [[], []])[seed % 2].append(error)
    rows = ([k, *(f"{np.mean(x):.1f}" for x in (*v, v[0] + v[1]))] for k, v in errors.items())
    print_table(["mean error, mm", "independent", "with a coherent pair", "all"], rows)


def regions(seeds):
    """False coupling is the mean size of the correlation of a planted parcel with the others."""
    scores = {}
    for seed in seeds:
        case = cases.planted(seed, coherent=False)
        forward, (parcels, labels) = case.forward, atlas(case.forward)
        names = [label.name for label in labels]
        fit = fit_power(case.data, forward, case.reference, band=case.band)
        narrow = case.data.copy().filter(*case.band, method="iir")
        data, cov = np.hstack(narrow.get_data()), covariance(case.data, case.band)
        noise = mne.cov.regularize(covariance(case.reference, case.band), narrow.info)
        inverse = mne.minimum_norm.make_inverse_operator(narrow.info, forward, noise)
        unit = mne.EvokedArray(np.eye(len(data)), narrow.info)
        kernels = {
            "eLORETA": mne.minimum_norm.apply_inverse(unit, inverse, 1 / 9, "eLORETA", "normal"),
            "LCMV": mne.beamformer.apply_lcmv(unit, make_lcmv(narrow.info, forward, cov, **FILTER)),
        }
        courses = {"mne-sbl": np.hstack(fit.region_time_courses(narrow, labels).data)}
        for label, kernel in kernels.items():  # each parcel's first principal component
            parts = [kernel.data[parcels == name] for name in names]
            rows = [np.linalg.eigh(x @ cov.data @ x.T)[1][:, -1] @ x for x in parts]
            courses[label] = np.array(rows) @ data
        homes = parcels[gaps(case.positions, forward["source_rr"]).argmin(axis=1)]
        for label, values in courses.items():
            for home, true in zip(homes, case.courses, strict=True):
                if home in names:
                    own = names.index(home)
                    sizes = np.abs(np.corrcoef(values, true.ravel())[own])
                    others = np.delete(sizes[:-1], own).mean()
                    scores.setdefault(label, []).append((sizes[-1], others))
    rows = ([k, *(f"{x:.2f}" for x in np.mean(v, axis=0))] for k, v in scores.items())
    print_table(["parcels", "correlation with the planted course", "false coupling"], rows)


def speed(_):
    epochs, forward = cases.cued(continuous_names(("motor",))[0])
    given = epochs["left", "right"], forward, epochs["rest"]
    calls = {
        "mne-sbl, with p-values": lambda: fit_power(*given, band=MOVEMENT_BAND),
        "DICS, csd_fourier": lambda: dics(*given, MOVEMENT_BAND),
        "DICS, csd_multitaper": lambda: dics(*given, MOVEMENT_BAND, csd_multitaper),
        "LCMV": lambda: lcmv(*given, MOVEMENT_BAND),
    }
    print_table(["time", "s"], ([k, f"{best_time(v).seconds:.2f}"] for k, v in calls.items()))


if __name__ == "__main__":
    parts = {each.__name__: each for each in (movement, eyes, nulls, planted, regions, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--cases", type=int, default=30)
    parser.add_argument("--seed", type=int, default=1, help="0 was used in development")
    arguments = parser.parse_args()
    first = 10_000 * arguments.seed
    with mne.use_log_level("error"), threadpool_limits(1):
        for part in arguments.parts:
            parts[part](range(first, first + arguments.cases))
            print()
