"""How does sparse Bayesian learning differ from the Lasso?

Both are γ-MAP with the hyperprior f(γ) = αγ: SBL at α = 0, and the Lasso as α grows without limit.
"""

import example_data

from mne_sbl import sbl_lasso_path

evoked, forward, noise_cov, subjects_dir, truth = example_data.load()

path = sbl_lasso_path(evoked, forward, noise_cov, truth=truth, n_points=8)

# Both are scored on sensors that they were not fitted to, each at its best and at equal numbers of
# sources. Pass the Epochs in place of noise_cov, and trials are held out instead.
# With a known truth, the table adds the localization error and the amplitude bias.
print(path)
path.plot(subjects_dir=subjects_dir)
