"""How do I localize EEG when I have no MRI of the person?

Put the electrodes on a template head. This example uses the small one that comes with mne-sbl, so
that it needs no download; its skull is approximate. For a study, build the forward model on MNE's
fsaverage (``mne.datasets.fetch_fsaverage``), and keep the rest as it is here.
"""

import example_data

from mne_sbl import fit_inverse
from mne_sbl.simulation import template_head

evoked, *_ = example_data.load()
eeg = evoked.copy().pick("eeg", exclude="bads")  # any common reference will do

# All that the head model needs from the recording is where the electrodes were.
head = template_head(eeg.info, kind="volume", spacing=8.0)

# A template's folds are not this person's, so a volume, with free orientations, suits it. With no
# covariance, the noise is taken from the baseline.
fit = fit_inverse(eeg, head.forward)
print(fit.summary(head.subjects_dir))
fit.plot(view="glass", subjects_dir=head.subjects_dir)
