import mne
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mne_sbl.head.alignment import align
from mne_sbl.head.caps import standard_places, ten_five
from mne_sbl.meeg.notes import Notes

NAMES = mne.channels.make_standard_montage("biosemi64").ch_names
MNI = mne.channels.make_standard_montage(ten_five()).get_positions()["ch_pos"]
PLACES = np.array([MNI[name] for name in NAMES])


def info_of(names, positions=()):
    info = mne.create_info(list(names), 100.0, "eeg")
    for channel, position in zip(info["chs"], positions, strict=False):
        channel["loc"][:3] = position
    return info


def placed(info, cap=None):
    notes = Notes()
    return np.array(list(align(info, cap, notes).electrodes.values())), " ".join(notes)


def millimetres(a, b):
    return 1e3 * np.linalg.norm(a - b, axis=-1)


@pytest.mark.parametrize("spell", ["{}", "{:.<4}", "EEG {}-REF", "EEG {}-LE", "{}-A2", "eeg_{}"])
def test_names_as_amplifiers_spell_them(spell):
    old = {"T7": "T3", "P8": "T6"}
    found, notes = placed(info_of(spell.format(old.get(n, n).capitalize()) for n in NAMES))
    assert millimetres(found, PLACES).max() < 10
    assert not notes


@pytest.mark.parametrize(
    ("names", "same"),
    [
        ([f"E{n}" for n in range(1, 130)], {"E36": "C3", "E104": "C4", "E75": "Oz", "E129": "Cz"}),
        ([f"E{n}" for n in range(1, 257)], {"E59": "C3", "E183": "C4", "E101": "Pz"}),
        ([f"{a}{n}" for a in "ABCD" for n in range(1, 33)], {"A1": "Cz", "D19": "C3", "C21": "Fz"}),
        ([f"{a}{n}" for a in "AB" for n in range(1, 33)], {"A1": "Fp1", "A13": "C3", "B16": "Cz"}),
    ],
)
def test_numbered_caps_match_their_makers_tables(names, same):
    found = align(info_of(names), None, Notes()).electrodes
    assert len(found) == len(names)
    assert max(millimetres(found[number], MNI[name]) for number, name in same.items()) < 14


@given(st.integers(0, 10**6), st.sampled_from([0.8, 1.0, 100.0, 1000.0]))
def test_any_unit_and_frame_gives_the_same_places(seed, unit):
    rng = np.random.default_rng(seed)
    cap = PLACES + rng.normal(0, 0.002, PLACES.shape)
    moved = unit * (Rotation.random(random_state=rng).apply(cap) + rng.normal(0, 0.05, 3))
    found, notes = placed(info_of(NAMES, moved))
    assert millimetres(found, placed(info_of(NAMES, cap))[0]).max() < 0.5
    assert np.median(millimetres(found, PLACES)) < 6
    assert not notes


def test_a_sphere_fits_by_names_and_warns_without_them():
    sphere = mne.channels.make_standard_montage("biosemi64").get_positions()["ch_pos"].values()
    for names, is_ambiguous in ((NAMES, False), (map(str, range(64)), True)):
        found, notes = placed(info_of(names, sphere))
        assert np.median(millimetres(found, PLACES)) < 10
        assert ("ambiguous" in notes and " mm" in notes) == is_ambiguous


def test_fiducials_place_unnamed_electrodes_and_are_dropped_if_names_disagree():
    marks = mne.channels.make_standard_montage(ten_five()).get_positions()
    marks = {key: marks[key] for key in ("nasion", "lpa", "rpa")}
    turned = Rotation.from_euler("z", 90, degrees=True).apply(PLACES)
    for names, cap, text in (([f"n{k}" for k in range(64)], PLACES, ""), (NAMES, turned, "apart")):
        montage = mne.channels.make_dig_montage(dict(zip(names, cap, strict=True)), **marks)
        found, notes = placed(info_of(names).set_montage(montage))
        assert np.median(millimetres(found, PLACES)) < 6
        assert text in notes if text else not notes


def test_a_clinical_file_keeps_only_the_electrodes_that_share_a_reference():
    others = [f"POL X{n}" for n in range(70)]
    for names in ([*NAMES, "A2-A1"], [*(f"{n}-A2" for n in NAMES), "T9-T10"], NAMES + others):
        found, notes = placed(info_of(names))
        assert millimetres(found, PLACES).max() < 10
        assert names[64] in notes
    with pytest.raises(ValueError, match="same reference"):
        placed(info_of(f"{n}-A{1 + row // 32}" for row, n in enumerate(NAMES)))
    (info := info_of(NAMES[:10] + others))["bads"] = others
    assert placed(info, "standard_1020")[1] == ""


def test_stray_and_unknown_electrodes_are_named():
    swapped = PLACES.copy()
    swapped[[0, 30]] = swapped[[30, 0]]
    found, notes = placed(info_of([*NAMES, "Oz2", "TP9"], swapped))
    assert len(found) == 65
    assert all(text in notes for text in ("Fp1 (1", "Pz (1", "name: Oz2", "position: TP9"))


@pytest.mark.parametrize(
    ("info", "message"),
    [
        (info_of(NAMES, PLACES * [-1, 1, 1]), r"\d+ mm in a mirror"),
        (info_of(NAMES, PLACES * [1, 1, 0]), r"\d+ mm"),
        (info_of(NAMES, np.random.default_rng(0).permutation(PLACES)), r"\d+ mm"),
        (info_of(NAMES, np.ones((64, 3))), "different positions"),
        (info_of(["Fp1-F7", "F7-T7", "T7-P7", "P7-O1"]), "Bipolar"),
        (info_of(f"EEG {n:03}" for n in range(1, 33)), "montage="),
        (info_of(f"{a}{n}" for a in "AC" for n in range(1, 25)), "montage="),
        (mne.create_info(["a", "b"], 100.0, "seeg"), "forward_from_gain"),
        (mne.create_info(["a", "b"], 100.0, "mag"), "nasion"),
    ],
)
def test_refusals(info, message):
    with pytest.raises(ValueError, match=message):
        placed(info)


def test_eeglabs_file_matches_the_names(recordings):
    montage = mne.channels.read_custom_montage(recordings / "as-saved/attention.locs")
    found = placed(info_of(montage.ch_names).set_montage(montage))[0]
    assert np.nanmedian(millimetres(found, standard_places(montage.ch_names)[0])) < 10
