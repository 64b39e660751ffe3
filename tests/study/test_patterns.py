import pytest

from mne_sbl.study import Study


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_subjects_are_found_in_natural_order(tmp_path, monkeypatch):
    root = tmp_path / "a [b] {c}"
    touch(root, "s10/s10-ave.fif", "s2/s2-ave.fif", "é 1/é 1-ave.fif", "s3/s4-ave.fif")
    monkeypatch.chdir(root)
    study = Study("{subject}/{subject}-ave.fif", "one-fwd.fif")
    assert study.subjects == ("s2", "s10", "é 1")
    assert study.files("s2") == {"evoked": root / "s2/s2-ave.fif", "forward": root / "one-fwd.fif"}


def test_wrong_patterns_and_names(tmp_path):
    with pytest.raises(ValueError, match=r"must hold \{subject\}"):
        Study("a-ave.fif", "a-fwd.fif")
    with pytest.raises(FileNotFoundError, match="No file matches"):
        Study(tmp_path / "{subject}-ave.fif", "a-fwd.fif")
    with pytest.raises(ValueError, match=r"share an output folder: a\.1, A_1"):
        Study("{subject}", "a-fwd.fif", subjects=["a.1", "b", "A_1"])
    with pytest.raises(ValueError, match="one or more names"):
        Study("{subject}", "a-fwd.fif", subjects=[1, 2])


@pytest.mark.parametrize("task_label", ["task-faces_", ""])
def test_the_names_of_mne_bids_pipeline(tmp_path, task_label):
    stem = "sub-01/ses-a/eeg/sub-01_ses-a_"
    names = {
        "evoked": f"{stem}task-faces_ave.fif",
        "forward": f"{stem}{task_label}fwd.fif",
        "noise_cov": f"{stem}{task_label}proc-clean_cov.fif",
    }
    touch(tmp_path, *names.values(), names["evoked"].replace("01", "average"))
    study = Study.from_bids_pipeline(tmp_path, "faces", session="a", datatype="eeg")
    assert study.subjects == ("01",)
    assert study.files("01") == {key: tmp_path / name for key, name in names.items()}


def test_the_pipelines_other_covariances(tmp_path):
    def covariance(kind):
        study = Study.from_bids_pipeline(tmp_path, "t", noise_cov=kind, subjects=["01"])
        return study.files("01").get("noise_cov")

    folder = tmp_path / "sub-01" / "meg"
    assert covariance("emptyroom") == folder / "sub-01_task-noise_proc-clean_cov.fif"
    assert covariance("rest") == folder / "sub-01_task-rest_proc-clean_cov.fif"
    assert covariance("custom") == folder / "sub-01_task-t_proc-custom_cov.fif"
    assert covariance(None) is None
    with pytest.raises(ValueError, match="emptyroom"):
        covariance("empty")


def test_each_subject_has_its_own_generation_of_names(tmp_path):
    endings = {"01": ["task-t_"], "02": [""], "03": ["task-t_", ""]}
    for subject, labels in endings.items():
        names = [label + suffix for label in labels for suffix in ("fwd", "proc-clean_cov")]
        touch(
            tmp_path / f"sub-{subject}/meg",
            *(f"sub-{subject}_{n}.fif" for n in ["task-t_ave", *names]),
        )
    study = Study.from_bids_pipeline(tmp_path, "t")
    for subject, labels in endings.items():
        files = study.files(subject)
        assert files["forward"].name == f"sub-{subject}_{labels[-1]}fwd.fif"
        assert files["noise_cov"].name == f"sub-{subject}_{labels[-1]}proc-clean_cov.fif"
