"""How does sparse Bayesian learning differ from the Lasso?

Both are γ-MAP with the hyperprior f(γ) = αγ: SBL at α = 0, and the Lasso as α grows without limit.
"""

import example_data

from mne_sbl import sbl_lasso_path

evoked, forward, noise_cov, subjects_dir, truth = example_data.load()

path = sbl_lasso_path(evoked, forward, noise_cov, truth=truth)

# The two ends keep different numbers of sources, so the table also has both at an equal number.
# With a known truth it adds the localization error and the amplitude bias.
print(path)
path.plot(subjects_dir=subjects_dir)
