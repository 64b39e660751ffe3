"""Where each data set comes from, what it costs, and where its files lie."""

import io
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import mne
from mne.datasets import brainstorm, sample, somato


@dataclass(frozen=True)
class Dataset:
    """One of MNE's data sets. ``files`` lie in ``folder``, which lies in MNE's data folder."""

    content: str
    size: str
    terms: str
    download: Callable[[Path], object]
    config_key: str
    folder: str
    files: dict[str, str]


DATASETS = {
    "sample": Dataset(
        content="auditory and visual responses, MEG and EEG, with the subject's MRI",
        size="about 1.7 GB",
        terms="From the Martinos Center, for learning the software only. It must not be used to "
        "judge the performance of the MEG or MRI system.",
        download=lambda root: sample.data_path(root, update_path=False),
        config_key="MNE_DATASETS_SAMPLE_PATH",
        folder="MNE-sample-data",
        files={
            "evoked": "MEG/sample/sample_audvis-ave.fif",
            "forward": "MEG/sample/sample_audvis-meg-eeg-oct-6-fwd.fif",
            "noise_cov": "MEG/sample/sample_audvis-cov.fif",
        },
    ),
    "somato": Dataset(
        content="somatosensory responses, MEG, with the subject's MRI",
        size="about 0.6 GB",
        terms="Distributed by MNE-Python, which asks for no agreement. Read the README and "
        "dataset_description.json that come with it before you publish or pass it on.",
        download=lambda root: somato.data_path(root, update_path=False),
        config_key="MNE_DATASETS_SOMATO_PATH",
        folder="MNE-somato-data",
        files={
            "raw": "sub-01/meg/sub-01_task-somato_meg.fif",
            "forward": "derivatives/sub-01/sub-01_task-somato-fwd.fif",
        },
    ),
    "phantom": Dataset(
        content="32 dipoles at known places in an Elekta phantom, MEG",
        size="three raw recordings; allow 3 GB, which is an estimate",
        terms="Property of the MEG Lab of the Montreal Neurological Institute. Use outside the "
        "Brainstorm tutorial, research included, needs their written consent. MNE shows the full "
        "licence and asks you to accept it.",
        download=lambda root: brainstorm.bst_phantom_elekta.data_path(root, update_path=False),
        config_key="MNE_DATASETS_BRAINSTORM_PATH",
        folder="MNE-brainstorm-data/bst_phantom_elekta",
        files={"raw": "kojak_all_200nAm_pp_no_chpi_no_ms_raw.fif"},
    ),
}


def data_root(name: str) -> Path:
    """Return the folder under which MNE keeps this data set."""
    general = mne.get_config("MNE_DATA", "~/mne_data")
    return Path(mne.get_config(DATASETS[name].config_key, general)).expanduser()


def find(name: str) -> Path | None:
    """Return a data set's folder if its files are on this machine. Nothing is downloaded."""
    folder = data_root(name) / DATASETS[name].folder
    return folder if all((folder / f).is_file() for f in DATASETS[name].files.values()) else None


def describe(name: str) -> str:
    """State what a data set holds, its size and its terms."""
    dataset, folder = DATASETS[name], find(name)
    return (
        f"{name}: {dataset.content}\n  Size: {dataset.size}\n  Terms: {dataset.terms}\n"
        f"  {f'Present in {folder}' if folder else f'Would be put in {data_root(name)}'}"
    )


class _Answers(io.TextIOBase):
    """Standard input whose end is a refusal. MNE takes it for agreement with a licence."""

    def __init__(self, name: str) -> None:
        self.dataset, self.stream = name, sys.stdin

    def readline(self, size: int = -1) -> str:
        if self.stream and (line := self.stream.readline(size)):
            return line
        raise RuntimeError(
            f"{self.dataset} was not downloaded: its licence needs your own answer, which --yes "
            f"does not give. Run `python -m data_fetch {self.dataset}` in a terminal."
        )


def fetch(name: str, *, ask: bool = True) -> Path:
    """Return a data set's folder. If it is absent, state its size and terms, ask, and download."""
    if folder := find(name):
        return folder
    root, dataset = data_root(name), DATASETS[name]
    print(describe(name), flush=True)
    if ask and input("Download it? [y/N] ").strip().lower() not in ("y", "yes"):
        raise RuntimeError(f"{name} was not downloaded.")
    root.mkdir(parents=True, exist_ok=True)
    try:
        with patch("sys.stdin", _Answers(name)):
            dataset.download(root)
    except OSError as error:
        raise OSError(
            f"Could not download {name}. Check the network and the free space, or copy "
            f"{dataset.folder} from another machine into {root}. ({error})"
        ) from error
    if folder := find(name):
        return folder
    raise FileNotFoundError(
        f"{root / dataset.folder} is incomplete: it needs {', '.join(dataset.files.values())}."
        " Move that folder away and fetch it again."
    )
