"""The main job: from MNE's data and forward model to sources."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import mne
from mne.utils import logger

from ..core.hyperpriors import Flat, Hyperprior, LassoLimit, as_hyperprior
from ..core.solvers.registry import as_solver
from ..core.threads import one_thread
from .checks.units import check_moments
from .checks.wiring import check_wiring
from .engines.assemble import assemble
from .engines.default import solve_default
from .engines.explicit import solve_explicit
from .engines.problem import InverseProblem
from .fit_checks import check_rest, find_interference
from .inputs.fitted import Data
from .inputs.window import Baseline
from .limits import check_estimate_size
from .noise.assumed import check_stated_noise
from .noise.ranks import Rank
from .noise.recorded import NoiseInput, sampling_of
from .notes import Notes
from .prepare import check_types, prepare
from .result.fit import InverseFit
from .result.record import Settings
from .result.summary import headline
from .runs import pool_runs
from .space.grid import check_pick_ori
from .space.leadfield import Loose
from .verbosity import log_level

#: The most times that interference is taken out and the data are fitted again.
MAX_REPAIRS = 4


def solve_inverse(
    evoked: mne.Evoked | Sequence[mne.Evoked],
    forward: mne.Forward | Sequence[mne.Forward],
    noise_cov: NoiseInput = None,
    *,
    hyperprior: str | Hyperprior = "auto",
    components: object = "dipoles",
    loose: Loose = "auto",
    depth: float | str | None = "auto",
    tmin: float | None = None,
    tmax: float | None = None,
    baseline: Baseline = "auto",
    rank: Rank = None,
    nave: float | Sequence[float] | None = None,
    pick_ori: str | None = None,
    solver: str = "auto",
    verbose: bool | str | int | None = None,
) -> Any:
    """Estimate the sources of an evoked response.

    This is :func:`fit_inverse` followed by :meth:`InverseFit.to_stc`. Use those two to get the
    sources' regions, error bars and p-values too. No input is changed.

    Parameters
    ----------
    evoked : mne.Evoked | list of mne.Evoked
        A list of conditions shares one set of sources.
    forward : mne.Forward
        On any source space, with free or fixed orientations.
    noise_cov : mne.Epochs | list of mne.Epochs | mne.Covariance | mne.io.Raw | None
        Where the noise is measured. Best are the Epochs behind the average. With None the noise
        is modelled, with the baseline's help.
    hyperprior : "auto" | "sbl" | "lasso" | Hyperprior
        ``"auto"`` selects sources on their evidence, and has nothing to tune.
    components : "dipoles" | "patches" | mne.Label | Components | list
        What can be active.
    loose, depth
        The priors on orientation and depth, as in :func:`fit_inverse`.
    tmin, tmax : float | None
        The samples to fit, in seconds.
    baseline : "auto" | (start, stop) | None
        Where the noise is measured if there is no ``noise_cov``.
    rank : None | "info" | "full" | dict
        An upper limit on the rank, such as ``dict(meg=70)``.
    nave : float | list of float | None
        The number of trials in each average, if it is not ``evoked.nave``.
    pick_ori : None | "normal" | "vector"
        None gives signed values if the orientations are fixed, and magnitudes otherwise.
    solver : str
        As in :func:`~mne_sbl.gamma_map`, for an explicit hyperprior.
    verbose : bool | str | int | None
        MNE's logging level during the call.

    Returns
    -------
    stc : source estimate | list of source estimates
        In A·m, on all of ``forward["src"]`` and all of ``evoked.times``, and zero where nothing is
        active. A list of conditions gives a list, from one shared fit.

    Examples
    --------
    >>> stc = mne_sbl.solve_inverse(evoked, forward)
    >>> stc.shape == (forward["nsource"], len(evoked.times))
    True

    References
    ----------
    Wipf and Nagarajan (2009). A unified Bayesian framework for MEG/EEG source imaging.
    NeuroImage 44, 947-966.
    """
    if isinstance(evoked, mne.io.BaseRaw | mne.BaseEpochs):
        raise TypeError(
            f"solve_inverse takes an Evoked, not {type(evoked).__name__}. Average the epochs, or "
            "use fit_inverse(data, forward, noise_cov).apply(data)."
        )
    first: mne.Forward = forward[0] if isinstance(forward, list | tuple) and forward else forward
    insts, _ = check_types(evoked, first, None)
    check_pick_ori(first["src"], pick_ori)
    n_rows = first["nsource"] * (3 if pick_ori == "vector" else 1)
    check_estimate_size(n_rows * len(insts) * len(insts[0].times))
    fit = fit_inverse(
        evoked,
        forward,
        noise_cov,
        hyperprior=hyperprior,
        components=components,
        loose=loose,
        depth=depth,
        tmin=tmin,
        tmax=tmax,
        baseline=baseline,
        rank=rank,
        nave=nave,
        solver=solver,
        verbose=verbose,
    )
    return fit.to_stc(pick_ori)


def fit_inverse(
    evoked: Data | Sequence[mne.Evoked],
    forward: mne.Forward | Sequence[mne.Forward],
    noise_cov: NoiseInput = None,
    *,
    hyperprior: str | Hyperprior = "auto",
    components: object = "dipoles",
    loose: Loose = "auto",
    depth: float | str | None = "auto",
    tmin: float | None = None,
    tmax: float | None = None,
    baseline: Baseline = "auto",
    rank: Rank = None,
    nave: float | Sequence[float] | None = None,
    solver: str = "auto",
    verbose: bool | str | int | None = None,
) -> InverseFit:
    """Fit the source covariance Σ γᵢCᵢ to MEG/EEG data by sparse Bayesian learning.

    No input is changed. Channels are matched by name, and those that the data or the covariance
    mark bad are left out. EEG may have any common reference.

    Parameters
    ----------
    evoked : mne.Evoked | list of mne.Evoked | mne.Epochs | mne.io.Raw
        A list of conditions shares one set of sources, each weighted by its ``nave``. Epochs and
        Raw are fitted by their covariance, for induced and resting activity.
    forward : mne.Forward | list of mne.Forward
        On any source space, with free or fixed orientations. Runs or visits with different head
        positions are a list of Evokeds with the forward of each, on one source space. Their noise
        is one for all, or a list.
    noise_cov : mne.Epochs | list of mne.Epochs | mne.Covariance | mne.io.Raw | None
        Where the noise is measured. Best are the Epochs behind the average, a list for a list of
        conditions. A Covariance is that of a single trial, and a Raw is a recording of noise that
        was filtered like the data. With None the noise is modelled, with the baseline's help.
    hyperprior : "auto" | "sbl" | "lasso" | Hyperprior
        ``"auto"`` selects sources on their evidence, and has nothing to tune. Anything else solves
        exactly that γ-MAP problem, with the noise as given.
    components : "dipoles" | "patches" | mne.Label | Components | list
        What can be active. A list mixes kinds. See also :class:`Patches`, :class:`Labels`,
        :class:`Bilateral`, :class:`FullCovariance`, :class:`MinimumNorm` and
        :class:`LocationPrior`.
    loose : "auto" | float | dict
        The prior variance of a moment along the cortex, relative to that along the normal: 0 is
        fixed and 1 is free. ``"auto"`` is 0.2 on a person's own cortex, 0 for a fixed forward, and
        otherwise 1, on a template's cortex too.
        A dict gives one value for each kind of source space, as in MNE.
    depth : "auto" | float | None
        The exponent of depth weighting, as in MNE's ``mixed_norm``; None is 0. ``"auto"`` is 0 for
        the default model, whose prior is on physical amplitude, and otherwise 0.8. It has no
        effect on ``"sbl"``.
    tmin, tmax : float | None
        The samples to fit, in seconds. The estimate covers every sample all the same.
    baseline : "auto" | (start, stop) | None
        Where the noise is measured if there is no ``noise_cov``. ``"auto"`` is ``evoked.baseline``
        or else the time before zero. With None the noise is a model, and steady activity is
        reported as sources.
    rank : None | "info" | "full" | dict
        An upper limit such as ``dict(meg=70, eeg=58)``. Directions that projectors, Maxwell
        filtering, ICA or interpolation have emptied are left out in any case.
    nave : float | list of float | None
        The number of trials in each average, if it is not ``evoked.nave``.
    solver : str
        As in :func:`~mne_sbl.gamma_map`, for an explicit hyperprior. The default model always uses
        ``"soc"``.
    verbose : bool | str | int | None
        MNE's logging level during the call.

    Returns
    -------
    InverseFit

    Examples
    --------
    >>> fit = mne_sbl.fit_inverse(epochs.average(), forward, epochs)
    >>> fit.sources[0].p_value < 0.05
    True

    References
    ----------
    Wipf and Nagarajan (2009). A unified Bayesian framework for MEG/EEG source imaging.
    NeuroImage 44, 947-966.
    """
    is_auto = isinstance(hyperprior, str) and hyperprior == "auto"
    prior = None if is_auto else as_hyperprior(hyperprior)
    exponent = read_depth(depth)
    if is_auto and solver not in ("auto", "soc"):
        as_solver(solver, Flat())
        logger.warning(f"solver={solver!r} is not used: the default model always uses 'soc'.")
    options: dict[str, Any] = {"components": components, "loose": loose, "tmin": tmin, "tmax": tmax}
    options |= {"baseline": baseline, "rank": rank, "nave": nave}
    settings = describe(hyperprior=hyperprior, depth=depth, solver=solver, **options)
    with log_level(verbose), one_thread():
        notes = Notes()
        if isinstance(forward, list | tuple):
            evoked, forward, noise_cov = pool_runs(evoked, forward, noise_cov, notes)
        pose = partial(prepare, evoked, forward, noise_cov, trust_covariance=not is_auto, **options)
        problem = pose()
        if prior is None:
            problem, fit = _repaired(problem, pose, exponent or 0.0, settings, notes)
        else:
            if not isinstance(prior, LassoLimit):  # whose answer does not depend on the level
                check_stated_noise(problem.noise.model, problem.recording, nave is None, notes)
            solution = solve_explicit(problem, prior, depth=exponent, solver=solver)
            fit = assemble(problem, solution, settings)
        sampling = sampling_of(fit.evokeds[0].info)
        check_wiring(problem.recording.excerpt, sampling, problem.sensors, problem.lead, notes)
        check_moments([s.peak for s in fit.sources if s.kind != "diffuse"], notes)
        check_rest(problem, fit, notes)
        fit = replace(fit, notes=(*fit.notes, *notes), warnings=(*fit.warnings, *notes.warnings))
        logger.info(headline(fit))
    return fit


def _repaired(
    problem: InverseProblem,
    pose: Callable[..., InverseProblem],
    depth: float,
    settings: Settings,
    notes: Notes,
) -> tuple[InverseProblem, InverseFit]:
    """Fit the default model. While interference carries a source, take it out and fit again."""
    channels: list[str] = []
    projectors: list[mne.Projection] = []
    for count in range(MAX_REPAIRS + 1):
        fit = assemble(problem, solve_default(problem, depth=depth), settings)
        if (found := find_interference(problem, fit)) is None:
            break
        if count == MAX_REPAIRS:
            notes.warn("Interference still carries a source. Clean the data, and fit them again.")
            break
        notes.mend(found.note)
        channels += found.channels
        projectors += found.projectors
        with log_level("error"):  # its notes were logged the first time
            problem = pose(exclude=channels, projectors=projectors)
    return problem, fit


def read_depth(depth: float | str | None) -> float | None:
    """Return the exponent of depth weighting, or None for the hyperprior's default."""
    if isinstance(depth, str) and depth == "auto":
        return None
    if depth is not None and not (isinstance(depth, Real) and 0 <= float(depth) <= 1):
        raise ValueError(f"depth must be 'auto', None or a number from 0 to 1, not {depth!r}.")
    return float(depth or 0)


def describe(**options: object) -> Settings:
    """Return the options as plain text and numbers."""
    return {
        name: value
        if value is None or isinstance(value, str)
        else float(value)
        if isinstance(value, Real)
        else repr(value)[:200]
        for name, value in options.items()
    }
