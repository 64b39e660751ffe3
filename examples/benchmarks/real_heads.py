"""Forward models for the real recordings. Each is built on first use and kept in the cache.

The MEG recording has its own skull and coregistration. The EEG recordings have no MRI, so they get
the fsaverage5 cortex in MNI space, inside that same skull mapped to MNI space.
"""

from functools import cache

import mne
import numpy as np
from mne.io.constants import FIFF
from mne.transforms import apply_trans, invert_transform
from setups import TRUE_SKULL, cached, data_folder

from mne_sbl.head.template import head_to_mri
from mne_sbl.simulation.coarse import temporary_subjects_dir

#: S/m in the head that is inverted: MNE's default.
SKULL = 0.006
#: Metres by which the head that sources are planted in is misplaced: 1.7 mm in all.
SHIFT = np.array([1e-3, -1e-3, 1e-3])
#: Metres, root mean square, by which each of its electrodes is misplaced.
ELECTRODE_ERROR = 2e-3


def kind_of(name):
    """Return "motor" for "motor-02": the data set that a recording belongs to."""
    return name.partition("-")[0]


def inverted_head(name, info):
    """Return the forward to fit the named recording with: oct6, free."""
    return _read(_forward_file(name, info, true=False), fixed=False)


def true_head(name, info):
    """Return the forward to plant sources with: ico5, fixed, misplaced, with another skull."""
    return _read(_forward_file(name, info, true=True), fixed=True)


def from_mni(millimetres):
    """Return MNI points in the EEG recordings' head coordinates, in metres."""
    return apply_trans(invert_transform(head_to_mri()), np.reshape(millimetres, (-1, 3)) / 1e3)


def _forward_file(name, info, true):
    # A data set has one cap, but the nerve's electrodes were digitised for each person.
    cap = {"eyes": "motor", "nerve": name}.get(kind_of(name), kind_of(name))
    in_mni = cap != "meg"

    def build(path):
        own = data_folder() / "sample" / "head-mri-trans.fif"
        sensors, trans = info.copy(), head_to_mri() if in_mni else mne.read_trans(own)
        if true:
            trans["trans"][:3, 3] += SHIFT
            for pick in mne.pick_types(sensors, eeg=True, exclude=()):
                error = np.random.default_rng(pick).normal(0, ELECTRODE_ERROR / np.sqrt(3), 3)
                sensors["chs"][pick]["loc"][:3] += error
        src = _cortex(in_mni, "ico5" if true else "oct6")
        bem = _conductor(in_mni, TRUE_SKULL if true else SKULL)
        mne.make_forward_solution(sensors, trans, src, bem, mindist=5.0).save(path)

    return cached(f"real-{cap}-{'true' if true else 'inverted'}-fwd.fif", build)


@cache
def _read(path, fixed):
    forward = mne.read_forward_solution(path)
    return mne.convert_forward_solution(forward, force_fixed=True, copy=False) if fixed else forward


@cache
def _conductor(in_mni, skull):
    folder = data_folder() / "sample"
    layers = mne.read_bem_surfaces(folder / "three-layer-bem.fif")
    for layer in layers:
        if layer["id"] == FIFF.FIFFV_BEM_SURF_ID_SKULL:
            layer["sigma"] = skull
        if in_mni:
            mni_to_mri = np.vstack([np.loadtxt(folder / "template-to-mri.txt"), [0, 0, 0, 1]])
            layer["rr"] = apply_trans(np.linalg.inv(mni_to_mri), 1e3 * layer["rr"]) / 1e3
            mne.surface.complete_surface_info(layer, copy=False)
    return mne.make_bem_solution(layers)


@cache
def _cortex(in_mni, spacing):
    subjects_dir = data_folder() / "sample" / "subjects"
    if in_mni:
        subjects_dir = temporary_subjects_dir()
    return mne.setup_source_space("template", spacing, subjects_dir=subjects_dir, add_dist=False)
