"""Print how far the strongest source of each real recording is from its known answer.

    MNE_SBL_DATA=<folder of recordings> python examples/benchmarks/recordings.py

The whole epoch is fitted. The known answers are single-dipole fits in a window, in millimetres.
"""

import mne
import numpy as np
from scores import focal
from setups import data_folder
from timing import print_table

from mne_sbl import fit_inverse
from mne_sbl.meeg.result.summary import count_sources


def recordings():
    """Yield (name, evoked, forward, covariance, window, known places)."""
    sample, ctf = (data_folder() / name for name in ("sample", "ctf"))
    cortex, sphere = (
        (mne.read_forward_solution(folder / forward), mne.read_cov(folder / "noise-cov.fif"))
        for folder, forward in ((sample, "oct6-fwd.fif"), (ctf, "volume-fwd.fif"))
    )
    auditory = mne.read_evokeds(sample / "left-auditory-ave.fif.gz", 0)
    visual = mne.read_evokeds(sample / "left-visual-eeg-ave.fif.gz", 0)
    finger, plusminus = mne.read_evokeds(ctf / "finger-ave.fif")
    ears = (0.07, 0.12), [(-60, 7, 58), (52, 13, 67)]
    yield "Auditory, MEG + EEG (left, right)", auditory, *cortex, *ears
    yield "Auditory, MEG (left, right)", auditory.copy().pick("meg"), *cortex, *ears
    yield "Visual, EEG", visual, *cortex, (0.07, 0.11), [(26, -49, 81)]
    yield "Finger, CTF", finger, *sphere, (0.036, 0.046), [(-55, 8, 92)]
    yield "Finger, plus-minus average", plusminus, *sphere, None, []


def describe(fit, window, known):
    distances = []
    for place in known:
        inside = (fit.times >= window[0]) & (fit.times <= window[1])
        rivals = [s for s in focal(fit.sources) if len(known) == 1 or s.position[0] * place[0] > 0]
        strongest = max(rivals, key=lambda source: np.abs(source.time_course[inside]).max())
        distances.append(f"{np.linalg.norm(1e3 * strongest.position - place):.0f}")
    count = count_sources(fit)
    return f"{', '.join(distances)} mm; {count}" if known else count


def main():
    mne.set_log_level("error")
    rows = (
        [name]
        + [
            describe(fit_inverse(evoked, forward, cov, components=components), window, known)
            for components in ("dipoles", "patches")
            for cov in (noise_cov, None)
        ]
        for name, evoked, forward, noise_cov, window, known in recordings()
    )
    print_table(("recording", "covariance", "none", "patches, covariance", "patches, none"), rows)


if __name__ == "__main__":
    main()
