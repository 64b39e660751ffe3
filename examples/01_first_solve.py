"""Where are the sources of my evoked response?"""

import example_data

from mne_sbl import fit_inverse, solve_inverse

evoked, forward, noise_cov, subjects_dir, truth = example_data.load()

# There is nothing to tune, and the covariance is optional. The result is MNE's own estimate.
stc = solve_inverse(evoked, forward)
print(stc, end="\n\n")

# If you have the trials, pass them as the noise: solve_inverse(epochs.average(), forward, epochs).
# That finds the most, and example 08 does it. A covariance is the next best.
# fit_inverse takes the same arguments and keeps more: the sources, their evidence and error bars.
fit = fit_inverse(evoked, forward, noise_cov)
print(fit.summary(subjects_dir))
fit.plot(subjects_dir=subjects_dir, truth=truth)
