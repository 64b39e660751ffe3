"""How do I localize EEG when I have no MRI of the person?

Use the standard head. It needs only the electrodes' names or positions, and no download. It is
built once, in about 15 s, and kept for later calls.
"""

import example_data

from mne_sbl import fit_inverse, standard_head

evoked, *_ = example_data.load()
eeg = evoked.copy().pick("eeg", exclude="bads")  # any common reference will do

# Look at the alignment before you trust the sources.
head = standard_head(eeg.info)
print(head.description)
head.plot()

# The sources get MNI coordinates, and their regions include the error of using a template.
fit = fit_inverse(eeg, head.forward)
print(fit.summary())
fit.plot(view="glass")
