"""Compare sparse Bayesian learning with the Lasso limit, and follow the path between them."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import mne
import numpy as np

from ...core.checks import check_unmasked, positive_integer
from ...core.gamma_map import pose
from ...core.gaussian_posterior import GammaMapResult
from ...core.homotopy import ArrayPath, array_path
from ...core.hyperpriors import Flat, LassoLimit
from ...core.objective import Problem
from ..engines.assemble import assemble
from ..engines.explicit import SPARSE_DEPTH, Whitened
from ..inverse import describe, fit_inverse, read_depth
from ..prepare import prepare
from ..result.fit import InverseFit
from ..result.summary import format_table, number
from ..verbosity import log_level
from .path_scores import describe_fit, describe_result, with_count

#: The heading and the format of each measure in a printed comparison.
_MEASURES = {
    "n_sources": ("sources", ".0f"),
    "explained_variance": ("variance", ".0%"),
    "peak_nAm": ("peak nAm", ".1f"),
    "total_nAm": ("summed nAm", ".0f"),
    "peak_amplitude": ("peak", ".3g"),
    "total_amplitude": ("summed", ".3g"),
    "error_mm": ("error mm", ".1f"),
    "relative_error": ("relative error", ".2f"),
    "amplitude_bias": ("amplitude bias", ".0%"),
}


@dataclass(frozen=True, eq=False, repr=False)
class LassoPath:
    """What :func:`~mne_sbl.sbl_lasso_path` returns. ``print(path)`` compares the methods.

    Attributes
    ----------
    fits : list of InverseFit | list of GammaMapResult
        From SBL to the Lasso limit. Of MEG/EEG fits, only the first has error bars.
    table : dict of arrays, each of shape (n_points,)
        Ready for ``pandas.DataFrame``:

        - ``position``: from 0 (SBL) to 1 (the Lasso limit).
        - ``alpha``, ``noise_var``: the ``Exponential`` problem there, for whitened data and
          depth-weighted columns. ``cost``: an objective that is continuous from end to end.
        - ``n_sources``, ``explained_variance``.
        - ``peak_nAm``, ``total_nAm``: the largest of the sources' peaks, and their sum. For arrays
          they are ``peak_amplitude`` and ``total_amplitude``, in the weights' units.
        - With ``truth``: ``error_mm`` (the earth mover's distance; for arrays ``relative_error``)
          and ``amplitude_bias`` (a fraction).
    truth : object | None
        As given.
    """

    fits: list[Any]
    table: dict[str, np.ndarray]
    truth: Any
    _measure: Callable[[Any], dict[str, float]]
    _with_count: Callable[..., Any]
    _default: Callable[[], InverseFit] | None

    def __repr__(self) -> str:
        first, last = self.table["n_sources"][[0, -1]]
        return f"<LassoPath | {len(self.fits)} points, from {first} sources to {last}>"

    def __str__(self) -> str:
        return format_table(self.readable())

    @cached_property
    def default(self) -> InverseFit | None:
        """The fit with ``hyperprior="auto"``, computed on first use. None for arrays."""
        return self._default() if self._default else None

    def with_n_sources(self, n_sources: int) -> tuple[Any, Any]:
        """Return SBL and the Lasso limit, each tuned to this number of sources.

        SBL is tuned by its noise variance and the Lasso by its penalty. Each is the least shrunk
        fit with that number or, where the number is jumped over, with the nearest one found.
        """
        count = positive_integer("n_sources", n_sources)
        return self._with_count(count, lasso=False), self._with_count(count, lasso=True)

    @cached_property
    def methods(self) -> dict[str, Any]:
        """The two ends, the default, and both ends tuned to an equal number of sources.

        That number is the default's or, if it has none, the Lasso limit's.
        """
        methods = {"SBL": self.fits[0], "Lasso limit": self.fits[-1]}
        count = int(self.table["n_sources"][-1])
        if self.default is not None:
            methods["Default"] = self.default
            count = sum(source.kind != "diffuse" for source in self.default.sources) or count
        if count:
            methods["SBL, matched"], methods["Lasso, matched"] = self.with_n_sources(count)
        return methods

    @cached_property
    def comparison(self) -> list[dict[str, Any]]:
        """One row for each of :attr:`methods`: its name and the measures of :attr:`table`."""
        return [{"method": name, **self._measure(fit)} for name, fit in self.methods.items()]

    def rows(self) -> list[dict[str, float]]:
        """Give :attr:`table` as one row a point."""
        points = zip(*self.table.values(), strict=True)
        return [dict(zip(self.table, point, strict=True)) for point in points]

    def readable(self) -> list[dict[str, str]]:
        """Give :attr:`comparison` as rounded text."""
        return [
            {"method": row["method"]}
            | {
                name: number(row[key], form)
                for key, (name, form) in _MEASURES.items()
                if key in row
            }
            for row in self.comparison
        ]

    def plot(self, **options: Any) -> Any:
        """Draw the methods side by side, and the path. See :func:`mne_sbl.viz.plot_path`."""
        from ...viz import plot_path

        return plot_path(self, **options)


def sbl_lasso_path(
    evoked: Any,
    forward: Any,
    noise_cov: Any = None,
    *,
    n_points: int = 20,
    fraction: float = 0.3,
    truth: Any = None,
    verbose: bool | str | int | None = None,
    **options: Any,
) -> LassoPath:
    """Follow the hyperprior f(γ) = αγ from SBL (α = 0) to the Lasso limit, with warm starts.

    As α grows the noise variance λ falls, so that the Lasso's penalty λ√(αt) rises evenly from zero
    to its last value. The ends are ``hyperprior="sbl"`` and ``LassoLimit(fraction)``.

    On arrays, call it as you call :func:`~mne_sbl.gamma_map`:
    ``sbl_lasso_path(gain, data, noise_var)``.

    Parameters
    ----------
    evoked, forward, noise_cov
        As for :func:`~mne_sbl.fit_inverse`.
    n_points : int
        The number of fits, both ends included.
    fraction : float
        The Lasso's penalty, as a share of the smallest that leaves no source.
    truth : Simulation | array | None
        Adds the errors to the table. Anything with ``positions`` and ``time_courses`` will do. For
        arrays it is the true weights, shape (n_columns, n_times).
    verbose : bool | str | int | None
        MNE's logging level during the call.
    **options
        ``components``, ``loose``, ``depth``, ``tmin``, ``tmax``, ``baseline``, ``rank`` and
        ``nave``, as for ``fit_inverse``. For arrays, ``group_size`` and ``components``.

    Returns
    -------
    LassoPath
    """
    steps: dict[str, Any] = {"n_points": n_points, "fraction": fraction}
    if isinstance(evoked, np.ndarray):
        noise_var = 1.0 if noise_cov is None else noise_cov
        return _on_arrays(evoked, forward, noise_var, truth, steps, options)
    for name in ("hyperprior", "solver"):
        if name in options:
            raise TypeError(f"The path sets {name} itself. Choose its last point with fraction.")
    depth = options.pop("depth", "auto")
    with log_level(verbose):
        problem = prepare(evoked, forward, noise_cov, trust_covariance=True, **options)
    _check_truth(truth, problem.recording.fitted, len(problem.recording.evokeds[0].times))
    exponent = read_depth(depth)
    whitened = Whitened.of(problem, SPARSE_DEPTH if exponent is None else exponent)
    path = array_path(whitened.gain, whitened.data, components=whitened.components, **steps)
    limit = LassoLimit(fraction)

    def wrap(result: GammaMapResult, name: str, prior: Any = limit) -> InverseFit:
        settings = describe(hyperprior=name, depth=depth, **options)
        # Away from the true noise level error bars would mislead. The Lasso's solution has none.
        with log_level("warning"):
            return assemble(problem, whitened.solution(result, prior), settings)

    def tuned(count: int, *, lasso: bool) -> InverseFit:
        posed, data = pose(whitened.gain, whitened.data, 1.0, components=whitened.components)
        result, value = with_count(posed, data, count, lasso=lasso)
        name = repr(LassoLimit(value)) if lasso else f"sbl, with {value:.3g} times the noise"
        fit = wrap(result, name)
        return replace(fit, notes=(*fit.notes, f"Tuned towards {count} sources: {name}."))

    fits = [wrap(path.results[0], "sbl", Flat())]
    fits += [
        wrap(result, f"{position:.3g} of the way from sbl to {limit!r}")
        for result, position in zip(path.results[1:-1], path.table["position"][1:-1], strict=True)
    ]
    fits.append(wrap(path.results[-1], repr(limit)))
    if problem.recording.fitted.is_average:
        evoked = deepcopy(evoked)  # the default is fitted later, and must see these same data
    noise_cov = noise_cov if isinstance(noise_cov, mne.io.BaseRaw) else deepcopy(noise_cov)
    default = partial(fit_inverse, evoked, forward, noise_cov, verbose=verbose, **options)
    measure = partial(describe_fit, whitened=whitened, truth=truth)
    return LassoPath(fits, _table(path, fits, measure), truth, measure, tuned, default)


def _on_arrays(
    gain: np.ndarray,
    data: Any,
    noise_var: float,
    truth: Any,
    steps: dict[str, Any],
    options: dict[str, Any],
) -> LassoPath:
    problem, data = pose(gain, data, noise_var, **options)
    if gain.shape[1] < len(gain) < data.size // len(data):
        warnings.warn(
            f"gain has {gain.shape[1]} columns and data {data.shape[1]} samples. If that is the "
            "wrong way round, the order on arrays is (gain, data).",
            stacklevel=3,
        )
    if truth is not None:
        check_unmasked("truth", truth)
        truth, shape = np.asarray(truth, dtype=float), (gain.shape[1], *data.shape[1:])
        if truth.shape != shape or not truth.any():
            raise ValueError(f"truth must be the true weights, of shape {shape} and not all zero.")
        truth = truth.reshape(len(truth), -1)
    path = array_path(gain, data, noise_var, **steps, **options)
    measure = partial(describe_result, gain=gain, data=data, truth=truth)
    table = _table(path, path.results, measure)
    return LassoPath(path.results, table, truth, measure, partial(_tuned, problem, data), None)


def _tuned(problem: Problem, data: np.ndarray, count: int, *, lasso: bool) -> GammaMapResult:
    return with_count(problem, data, count, lasso=lasso)[0]


def _table(
    path: ArrayPath, fits: list[Any], measure: Callable[[Any], dict[str, float]]
) -> dict[str, np.ndarray]:
    rows = [measure(fit) for fit in fits]
    table = {name: path.table[name] for name in ("position", "alpha", "noise_var", "cost")}
    return table | {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _check_truth(truth: Any, fitted: str, n_times: int) -> None:
    if truth is None:
        return
    count = len(getattr(truth, "positions", ()))
    shape = np.shape(getattr(truth, "time_courses", ()))
    if fitted != "evoked" or not count or shape != (count, n_times):
        raise ValueError(
            "truth needs one Evoked, and one or more sources with positions (n_sources, 3) and "
            f"time_courses (n_sources, {n_times}), as simulate_response gives."
        )
