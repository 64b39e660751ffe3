"""Where each subject's files are."""

import glob
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from .._output import safe_name
from ..meeg.inputs.channels import listing

FIELD = "{subject}"

#: The task and the processing label that MNE-BIDS-Pipeline gives each kind of covariance. None
#: stands for the study's own task.
_PIPELINE_COVARIANCES = {
    "epochs": (None, "clean"),
    "emptyroom": ("noise", "clean"),
    "rest": ("rest", "clean"),
    "custom": (None, "custom"),
}
#: Folders of MNE-BIDS-Pipeline that look like subjects and are not.
_PIPELINE_EXTRAS = ("average", "emptyroom")


class Study:
    """The files of many subjects, as paths in which ``{subject}`` stands for each one's name.

    Parameters
    ----------
    evoked : path
        Such as ``"data/{subject}/{subject}-ave.fif"``. Every other character is literal. Files of
        trials (``-epo.fif``) are averaged.
    forward : path
        Without ``{subject}``, all subjects share it, as with EEG on a template.
    noise_cov : path | None
        A covariance, trials or a raw FIF file. Without it the noise comes from the trials of
        ``evoked``, or else from its baseline.
    subjects : list of str | None
        The default is every subject for whom ``evoked`` exists.
    conditions : list of str or int | None
        Names, tags such as ``"Auditory"``, or numbers from 0, of the averages that are fitted
        together. The default is every average in the file that is not a combination of earlier
        ones, such as their difference, or one average of all the trials.

    Examples
    --------
    >>> mne_sbl.study.Study("data/{subject}-ave.fif", "cap-fwd.fif", subjects=["01", "02"])
    <Study | 2 subjects: 01, 02>
    """

    def __init__(
        self,
        evoked: str | Path,
        forward: str | Path,
        noise_cov: str | Path | None = None,
        *,
        subjects: Sequence[str] | None = None,
        conditions: Sequence[str | int] | None = None,
    ) -> None:
        given = {"evoked": evoked, "forward": forward, "noise_cov": noise_cov}
        self.patterns = {
            name: str(Path(path).expanduser().absolute())
            for name, path in given.items()
            if path is not None
        }
        self._choices: dict[str, list[str]] = {}  # patterns to try first, for each subject
        if FIELD not in str(evoked):
            raise ValueError(
                f"evoked must hold {FIELD} where the subject's name goes, as in "
                f"'data/{FIELD}-ave.fif', not {str(evoked)!r}."
            )
        found = find_subjects(self.patterns["evoked"]) if subjects is None else subjects
        self.subjects = _checked([found] if isinstance(found, str) else list(found))
        named = [conditions] if isinstance(conditions, str | int) else conditions or []
        self.conditions = [str(name) for name in named]

    def __repr__(self) -> str:
        return f"<Study | {len(self.subjects)} subjects: {listing(self.subjects)}>"

    def files(self, subject: str) -> dict[str, Path]:
        """Give one subject's paths, under the names of the arguments."""
        files = {}
        for name, usual in self.patterns.items():
            *choices, path = (
                Path(text.replace(FIELD, subject)) for text in [*self._choices.get(name, ()), usual]
            )
            files[name] = next((each for each in choices if each.is_file()), path)
        return files

    @classmethod
    def from_bids_pipeline(
        cls,
        deriv_root: str | Path,
        task: str,
        *,
        session: str | None = None,
        datatype: str = "meg",
        acquisition: str | None = None,
        noise_cov: str | None = "epochs",
        subjects: Sequence[str] | None = None,
        conditions: Sequence[str | int] | None = None,
    ) -> Self:
        """Take the averages, forward models and covariances that MNE-BIDS-Pipeline wrote.

        Parameters
        ----------
        deriv_root : path
            The pipeline's ``deriv_root``, by default ``derivatives/mne-bids-pipeline``.
        task, session, acquisition : str | None
            The BIDS labels, without prefixes such as ``task-``.
        datatype : "meg" | "eeg"
        noise_cov : "epochs" | "emptyroom" | "rest" | "custom" | None
            What the pipeline computed the covariance from. None uses the baseline.
        subjects, conditions
            As in :class:`Study`. Subjects are named without ``sub-``.
        """
        if noise_cov is not None and noise_cov not in _PIPELINE_COVARIANCES:
            raise ValueError(
                f"noise_cov must be None or in {list(_PIPELINE_COVARIANCES)}, not {noise_cov!r}."
            )
        root = Path(deriv_root).expanduser().absolute()
        folder = root / f"sub-{FIELD}" / (f"ses-{session}" if session else "") / datatype

        def pattern(suffix: str, task: str | None, processing: str | None = None) -> str:
            labels = {"sub": FIELD, "ses": session, "task": task, "acq": acquisition}
            labels["proc"] = processing
            parts = [f"{key}-{label}" for key, label in labels.items() if label]
            return str(folder / "_".join([*parts, f"{suffix}.fif"]))

        # Current versions of the pipeline leave the task out of these names. Older ones have it.
        choices = {"forward": [pattern("fwd", None), pattern("fwd", task)]}
        if noise_cov is not None:
            other_task, processing = _PIPELINE_COVARIANCES[noise_cov]
            tasks: list[str | None] = [other_task] if other_task else [None, task]
            choices["noise_cov"] = [pattern("cov", each, processing) for each in tasks]
        usual = {name: next(filter(_matches, texts), texts[-1]) for name, texts in choices.items()}
        evoked = pattern("ave", task)
        if subjects is None:
            subjects = [name for name in find_subjects(evoked) if name not in _PIPELINE_EXTRAS]
        study = cls(evoked, **usual, subjects=subjects, conditions=conditions)
        study._choices = choices
        return study


def find_subjects(pattern: str) -> list[str]:
    """Return the names for which the pattern is a file, with ``s2`` before ``s10``."""
    if not (names := _matches(pattern)):
        raise FileNotFoundError(f"No file matches {pattern}. Check the path against one subject's.")
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(12), name))


def _matches(pattern: str) -> list[str]:
    first, *rest = parts = pattern.split(FIELD)
    name = re.escape(first) + r"(?P<name>[^/\\]+)" + "(?P=name)".join(map(re.escape, rest))
    paths = glob.glob("*".join(map(glob.escape, parts)))  # noqa: PTH207 (the pattern is absolute)
    return [match["name"] for path in paths if (match := re.fullmatch(name, path))]


def _checked(subjects: list[str]) -> tuple[str, ...]:
    if not subjects or not all(isinstance(name, str) and name for name in subjects):
        raise ValueError(f"subjects must be one or more names, such as ['01'], not {subjects!r}.")
    counts = Counter(safe_name(name).casefold() for name in subjects)
    if alike := [name for name in subjects if counts[safe_name(name).casefold()] > 1]:
        raise ValueError(
            f"These subjects would share an output folder: {listing(alike)}. List each once, with "
            "names that differ by more than case and punctuation."
        )
    return tuple(subjects)
