"""Check a finished fit: what carries each source, and whether the rest looks like the noise."""

from dataclasses import dataclass
from functools import cached_property

import mne
import numpy as np

from ..core.blas import column_power
from ..core.noise.diagnostics import Smoothness, dipole_misfit, strongest_instant, strongest_line
from ..core.threads import one_thread
from .checks.wiring import MIN_SENSORS, ROUGH
from .engines.problem import InverseProblem
from .noise.artefacts import EYES
from .notes import Notes
from .result.record import FitRecord
from .result.source import Source

#: A channel carries a source only if it holds this share of its field, which a dipole seldom gives.
ONE_CHANNEL = 0.75
#: Hz: the mains, whose multiples count too. A sinusoid needs this many cycles to show as a line.
MAINS, LINE_CYCLES = (50.0, 60.0), 8
#: Seconds. No cortex answers a stimulus this soon, and no response lasts under half as long.
STIMULUS = 0.01
#: Seconds. A low-pass filter spreads a stimulus artefact over up to this long.
FILTERED_STIMULUS = 0.04
#: A filtered impulse lasts half a period of the low-pass. This allows a quarter more, for noise.
IMPULSE = 0.625
#: The eyes' six principal fields leave 1 to 5% of a recorded blink's. This much is allowed, since a
#: response at the same time is in the field too.
EYE_FIELDS, EYE_MISFIT = 6, 0.15
#: They compete with dipoles at this many of the nearest locations, and as many all over the brain.
RIVAL_LOCATIONS = 1000
#: A whitened residual with this many times the power of the noise earns a warning.
LOUD_RESIDUAL = 10.0
#: Noise alone makes a window this many times as loud as its baseline in 1 of 20 EEG averages.
LOUD_WINDOW = 8.0
#: A mean has up to 1.3 times the noise that its trials imply, in real recordings.
NOISY_AVERAGE = 1.5


@dataclass(frozen=True, eq=False)
class Interference:
    """Something from outside the brain that carries a source, and how to take it out."""

    note: str
    channels: tuple[str, ...] = ()
    projectors: tuple[mne.Projection, ...] = ()


@one_thread()
def find_interference(problem: InverseProblem, fit: FitRecord) -> Interference | None:
    """Return the first channel, frequency, instant or blink that carries one of the sources."""
    if not fit.sources:
        return None
    finder, samples = _Finder(problem), problem.recording.samples
    for source, own in zip(fit.sources, fit.fields, strict=True):
        weights = source.readout @ source.kernel
        field = samples @ (weights @ samples)
        found = (
            finder.channel(source, field, own)
            or finder.line(weights)
            or finder.instant(weights)
            or finder.eyes(field)
        )
        if found:
            return found
    return None


class _Finder:
    """Each test takes a source's filter, or the field that follows its time course in the data."""

    def __init__(self, problem: InverseProblem) -> None:
        self.problem, self.recording, sensors = problem, problem.recording, problem.sensors
        self.types = [sensors.types == kind for kind in np.unique(sensors.types)]
        assert problem.noise.eyes is not None
        eyes = sensors.project(problem.noise.eyes)
        self.eye_bases = [
            (rows, np.linalg.svd(eyes[rows], full_matrices=False)[0][:, :EYE_FIELDS])
            for rows in self.types
            if rows.sum() >= MIN_SENSORS and eyes[rows].any()
        ]
        self.segments = self.recording.excerpt
        if self.recording.fitted.is_average:
            self.segments = np.array([evoked.data for evoked in self.recording.evokeds])

    def channel(self, source: Source, field: np.ndarray, own: np.ndarray) -> Interference | None:
        """One channel leaves under half as much of the whitened field as the source does."""
        whitener, seen = self.problem.noise.model.whitener, field
        field = whitener @ field
        gains = (field @ whitener) ** 2 / (column_power(whitener) + 1e-300)
        # Whitened, a shallow source under few sensors is one channel too. As recorded, it is not.
        rows = next(rows for rows in self.types if rows[gains.argmax()])
        if seen[gains.argmax()] ** 2 < ONE_CHANNEL * np.sum(seen[rows] ** 2):
            return None
        rival = 0
        if source.kind != "diffuse":
            rival = np.sum((field @ np.linalg.qr(whitener @ own)[0]) ** 2)
        if field @ field - gains.max() >= (field @ field - rival) / 2:
            return None
        name = self.problem.sensors.names[gains.argmax()]
        note = f"Left out {name}, which alone carried a source. Add it to info['bads']."
        return Interference(note, channels=(name,))

    def line(self, weights: np.ndarray) -> Interference | None:
        """The mains' harmonics are most of the time course, or a sinusoid with a rough field is."""
        sfreq, courses = self.recording.evokeds[0].info["sfreq"], weights @ self.segments
        frequency, share, line = strongest_line(courses, sfreq)
        duration = line.shape[1] / sfreq
        is_mains = _is_mains(frequency, duration)
        for _ in range(int(sfreq / 2 / min(MAINS)) if is_mains else 0):
            harmonic, part, wave = strongest_line(courses - line, sfreq)
            if not _is_mains(harmonic, duration):
                break
            line, share = line + wave, share + (1 - share) * part
        field = np.einsum("sct,st->c", self.segments, line)
        is_line = share >= 0.5 and frequency * duration >= LINE_CYCLES
        if not (is_line and (is_mains or self._is_rough(field))):
            return None
        return self._projected(field, f"line noise at {frequency:.0f} Hz", "Use a notch filter.")

    def instant(self, weights: np.ndarray) -> Interference | None:
        """The time course is a pulse that is too early, too brief or too rough for the brain."""
        if not self.recording.fitted.has_times:
            return None
        evoked = max(self.recording.evokeds, key=lambda each: np.abs(weights @ each.data).max())
        peak, duration, pulse = strongest_instant(weights @ evoked.data, evoked.info["sfreq"])
        is_early, field = abs(evoked.times[peak]) <= STIMULUS, evoked.data @ pulse
        longest = FILTERED_STIMULUS if is_early else IMPULSE / evoked.info["lowpass"]
        is_pulse = duration < min(longest, np.ptp(evoked.times) / 4)
        if not (is_pulse and ((is_early and duration <= STIMULUS / 2) or self._is_rough(field))):
            return None
        what = f"a stimulus artefact at {1e3 * evoked.times[peak]:z.0f} ms"
        return self._projected(field, what, "Repair it with mne.preprocessing.fix_stim_artifact.")

    def eyes(self, field: np.ndarray) -> Interference | None:
        """The eyes explain the field, and also the field that follows their own time course."""
        samples = self.recording.samples
        for rows, eyes in self.eye_bases:
            if self._is_ocular(field, rows, eyes):
                own = samples @ (field[rows] @ eyes @ eyes.T @ samples[rows])
                # Where the eyes are faint, that field is mostly the response.
                types = [each[0] for each in self.eye_bases if self._is_ocular(own, *each)]
                if types:
                    remedy = "Reject those trials, or clean them with ICA."
                    return self._projected(own, "blinks or eye movements", remedy, types)
        return None

    def _is_ocular(self, field: np.ndarray, rows: np.ndarray, eyes: np.ndarray) -> bool:
        """Tell whether the eyes explain one sensor type's field, and better than any dipole."""
        field = field[rows]
        misfit = 1 - np.sum((field @ eyes) ** 2) / (field @ field or 1.0)
        if misfit > EYE_MISFIT:
            return False
        rivals = self.problem.sensors.project(self._rivals.reshape(-1, len(rows)).T, rows)
        return misfit < dipole_misfit(field, rivals.T.reshape(*self._rivals.shape[:2], -1))

    @cached_property
    def _rivals(self) -> np.ndarray:
        grid = self.problem.grid
        order = np.argsort(np.linalg.norm(grid.positions - EYES.mean(axis=0), axis=1))
        chosen = np.union1d(order[:RIVAL_LOCATIONS], order[:: len(grid) // RIVAL_LOCATIONS + 1])
        return self.problem.lead.in_use(chosen)

    def _is_rough(self, field: np.ndarray) -> bool:
        """Judge by the sensor type that shows the field most strongly."""
        whitener, sensors = self.problem.noise.model.whitener, self.problem.sensors
        rows = max(self.types, key=lambda rows: np.linalg.norm(whitener[:, rows] @ field[rows]))
        smoothness = Smoothness(sensors.project(self.problem.lead.background, rows))
        return bool(rows.sum() >= MIN_SENSORS and smoothness.roughness(field[rows]) > ROUGH)

    def _projected(
        self, field: np.ndarray, what: str, remedy: str, types: list[np.ndarray] | None = None
    ) -> Interference:
        """Make a projector for each sensor type, as MNE does."""
        names, projectors = np.array(self.problem.sensors.names), []
        for rows in types or self.types:
            data = {"nrow": 1, "ncol": rows.sum(), "row_names": None}
            data |= {"col_names": names[rows].tolist(), "data": field[rows][None]}
            projectors.append(mne.Projection(data=data, desc=what))
        note = f"Projected out the field of {what}, which carried a source. {remedy}"
        return Interference(note, projectors=tuple(projectors))


def _is_mains(frequency: float, duration: float) -> bool:
    gaps = [abs(frequency - max(round(frequency / each), 1) * each) for each in MAINS]
    return min(gaps) <= max(0.5, 0.25 / duration)


def check_rest(problem: InverseProblem, fit: FitRecord, notes: Notes) -> None:
    """Warn if the default model found nothing or an impulse, or left far more than the noise."""
    recording, whitener, info = problem.recording, fit.noise.whitener, fit.evokeds[0].info
    if not recording.samples.any():
        notes.warn("No source: the data are all zero.")
    elif fit.settings["hyperprior"] != "auto":
        return
    elif not fit.sources:
        notes.warn(_why_empty(problem))
    else:
        for number, source in enumerate(fit.sources if fit.fitted.is_average else (), 1):
            course = max(np.atleast_2d(source.time_course), key=np.ptp)
            peak, duration, _ = strongest_instant(course, info["sfreq"])
            if abs(fit.times[peak]) <= STIMULUS and duration < IMPULSE / info["lowpass"]:
                what = f"Source {number} is a pulse at time zero, as brief as the filter allows"
                notes.warn(f"{what}. If it is an artefact, use MNE's fix_stim_artifact first.")
        power = np.mean((whitener @ recording.samples) ** 2) * (1 - fit.explained_variance)
        if power > LOUD_RESIDUAL and fit.explained_variance < 0.5:
            notes.warn(
                f"The sources leave {1 - fit.explained_variance:.0%} of the data, which is "
                f"{power:.0f} times the power of the noise. Look at fit.residual for artefacts and "
                "bad channels, check that the noise was filtered and cleaned like the data, and "
                "check the coregistration."
            )


def _why_empty(problem: InverseProblem) -> str:
    recording, advice = problem.recording, "More trials may reveal a weak response."
    if recording.fitted.is_average and problem.noise.trials is None:
        advice = "Pass the average's own Epochs, with all its channels, as the third argument."
    elif (
        recording.fitted.is_average
        and problem.measured.trial_share * recording.nave > NOISY_AVERAGE
    ):
        advice = (
            "The average is noisier than the mean of these trials would be. Check its nave, and "
            "that it is their mean and not their median."
        )
    finding = "nothing in the fitted window stands above what the noise can do"
    if recording.baseline is not None and recording.baseline.any():
        window, before = np.mean(recording.samples**2, 1), np.mean(recording.baseline**2, (0, 2))
        if (ratio := np.median(window / (before + 1e-300))) > LOUD_WINDOW:
            finding = (
                f"the window has {ratio:.0f} times the baseline's power, so it may well hold a "
                "response, but that could not be told from drift or artefacts"
            )
    return f"No source: {finding}. This does not show that the brain was silent. {advice}"
