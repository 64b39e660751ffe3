"""The path from SBL to the Lasso limit, and the two methods compared on held-out data."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import mne
import numpy as np

from ...core.checks import positive_integer
from ...core.cross_validation import Fold, Tunable, best_setting, fifths, halves, tune
from ...core.gaussian_posterior import GammaMapResult
from ..inputs.fitted import Data
from ..noise.recorded import NoiseInput
from ..result.dipoles import is_focal
from ..result.fit import InverseFit
from ..result.summary import Row, format_table, number
from .path_scores import Truth, conclude, stability
from .path_setup import PathSetup, on_arrays, on_recording

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Refit = Callable[[Tunable], GammaMapResult]
#: The heading and the format of each measure in a printed comparison.
_MEASURES = {
    "method": ("method", ""),
    "position": ("position", ".2f"),
    "penalty": ("penalty", ".3f"),
    "n_sources": ("sources", ".0f"),
    "held_out": ("held out", ".1%"),
    "explained_variance": ("fitted", ".1%"),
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

    All that needs held-out data is computed on first use, and takes about ten times as long as
    the path.

    Attributes
    ----------
    fits : list of InverseFit | list of GammaMapResult
        From SBL to the Lasso limit. Of MEG/EEG fits, only the first has error bars.
    table : dict of arrays, each of shape (n_points,)
        Ready for ``pandas.DataFrame``:

        - ``position``: from 0 (SBL) to 1 (the Lasso limit). ``penalty``: the Lasso's penalty
          there, as a share of the smallest that leaves no source.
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
    truth: Truth | np.ndarray | None
    _setup: PathSetup

    def __repr__(self) -> str:
        first, last = self.table["n_sources"][[0, -1]]
        return f"<LassoPath | {len(self.fits)} points, from {first} sources to {last}>"

    def __str__(self) -> str:
        return f"{textwrap.fill(self.conclusion, 100)}\n\n{format_table(self.readable())}"

    @cached_property
    def default(self) -> InverseFit | None:
        """The fit with ``hyperprior="auto"``, computed on first use. None for arrays."""
        return self._setup.default() if self._setup.default else None

    def with_n_sources(self, n_sources: int) -> tuple[Any, Any]:
        """Return SBL and the Lasso limit, each tuned to this number of sources.

        SBL is tuned by its noise variance and the Lasso by its penalty. Each is the least shrunk
        fit with that number or, where the number is jumped over, with the nearest one found.
        """
        count = positive_integer("n_sources", n_sources)
        fit, wrap = self._setup.whole.with_count, self._setup.wrap
        sbl, lasso = (wrap(*fit(count, is_lasso), is_lasso) for is_lasso in (False, True))
        return sbl, lasso

    @cached_property
    def _folds(self) -> list[Fold]:
        return list(self._setup.split(fifths))

    @cached_property
    def held_out(self) -> np.ndarray:
        """The share of the variance of unseen data that each of :attr:`fits` predicts."""
        steps = len(self.fits), self.table["penalty"][-1]
        return np.mean([[*map(f.score, f.train.path(*steps).results)] for f in self._folds], 0)

    @cached_property
    def tuning(self) -> dict[str, list[dict[str, float]]]:
        """For ``"SBL"`` and ``"Lasso"``, a row for each setting that was tried.

        ``setting`` is a factor on SBL's noise variance, or the Lasso's ``fraction``. ``n_sources``
        and ``held_out`` are means over the folds.
        """
        return {name: tune(self._folds, name == "Lasso") for name in ("SBL", "Lasso")}

    @cached_property
    def _entries(self) -> dict[str, tuple[Any, _Refit | None]]:
        """Each method's fit of all the data, and how to fit it to a part of them."""
        entries: dict[str, tuple[Any, _Refit | None]] = {}
        for name, rows in self.tuning.items():
            setting, lasso = best_setting(rows), name == "Lasso"
            refit = partial(Tunable.fit, setting=setting, lasso=lasso)
            fit = self._setup.wrap(refit(self._setup.whole), setting, lasso)
            entries[f"{name}, best"] = fit, refit
        count, fraction = int(self.table["n_sources"][-1]), self.table["penalty"][-1]
        if self.default is not None:
            entries["Default"], best = (self.default, None), entries["SBL, best"][0]
            focal = [s.explained_variance for s in self.default.sources if is_focal(s)]
            is_sparse = sum(focal) > self.default.explained_variance / 4
            count = len(focal) if is_sparse else len(best.sources)
        if count:
            sbl, limit = self.with_n_sources(count)
            entries["SBL, matched"] = sbl, lambda part: part.with_count(count, False)[0]
            entries["Lasso, matched"] = limit, lambda part: part.with_count(count, True)[0]
        entries["SBL"] = self.fits[0], lambda part: part.fit(1, False)
        entries["Lasso limit"] = self.fits[-1], lambda part: part.fit(fraction, True)
        return entries

    @cached_property
    def _scores(self) -> dict[str, np.ndarray]:
        return {
            name: np.array([f.score(refit(f.train)) if refit else np.nan for f in self._folds])
            for name, (_, refit) in self._entries.items()
        }

    @cached_property
    def _halves(self) -> list[dict[str, InverseFit]]:
        refits = {name: refit for name, (_, refit) in self._entries.items() if refit}
        return [
            {name: self._setup.wrap(refit(fold.train), 1, False) for name, refit in refits.items()}
            for fold in self._setup.split(halves)
        ]

    @cached_property
    def methods(self) -> dict[str, Any]:
        """The fits that are compared, by name.

        ``"SBL, best"`` and ``"Lasso, best"`` have the highest held-out scores. ``"SBL, matched"``
        and ``"Lasso, matched"`` have as many focal sources as ``"Default"`` or, if it is empty
        or mostly diffuse, as SBL at its best (on arrays, the Lasso end). ``"SBL"`` and
        ``"Lasso limit"`` are the ends.
        """
        return {name: fit for name, (fit, _) in self._entries.items()}

    @cached_property
    def comparison(self) -> list[Row]:
        """A row for each of :attr:`methods`: its name, its measures and ``held_out``."""
        return [
            {"method": name, **self._setup.measure(fit), "held_out": self._scores[name].mean()}
            for name, fit in self.methods.items()
        ]

    @property
    def conclusion(self) -> str:
        """Two sentences: which method predicts unseen data better, at best and at equal sizes."""
        rows = {r["method"]: r | {"scores": self._scores[r["method"]]} for r in self.comparison}
        return conclude(rows, self._folds[0].unit)

    def sources(self, subjects_dir: str | Path | None = None) -> list[Row]:
        """List every method's sources: ``method``, and the columns of ``fit.table``.

        ``stability`` is the share of ten refits, to random halves of the data, that find the source
        again within 20 mm. ``subjects_dir`` is FreeSurfer's folder, for MNI coordinates and labels.
        """
        if self.default is None:
            raise TypeError("A path on arrays has no places. Use path.methods[name].support.")
        rows = []
        for name, fit in self.methods.items():
            refits = [fits[name] for fits in self._halves if name in fits]
            for source, row in zip(fit.sources, fit.table(subjects_dir), strict=True):
                row |= {"stability": stability(source, fit, refits)} if refits else {}
                rows.append({"method": name, **row})
        return rows

    def rows(self) -> list[dict[str, float]]:
        """Give :attr:`table` and :attr:`held_out` as one row a point."""
        table = self.table | {"held_out": self.held_out}
        return [dict(zip(table, point, strict=True)) for point in zip(*table.values(), strict=True)]

    def readable(self, rows: list[Row] | None = None) -> list[dict[str, str]]:
        """Give :attr:`comparison`, or the result of :meth:`rows`, as rounded text."""
        return [
            {name: _text(r[key], form) for key, (name, form) in _MEASURES.items() if key in r}
            for r in rows or self.comparison
        ]

    def plot(self, **options: Any) -> Figure:
        """Draw the methods side by side, and the path. See :func:`mne_sbl.viz.plot_path`."""
        from ...viz import plot_path

        return plot_path(self, **options)


def sbl_lasso_path(
    evoked: Data | Sequence[mne.Evoked] | np.ndarray,
    forward: mne.Forward | np.ndarray,
    noise_cov: NoiseInput | float = None,
    *,
    n_points: int = 20,
    fraction: float = 0.3,
    truth: Truth | np.ndarray | None = None,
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
        As for :func:`~mne_sbl.fit_inverse`. If ``noise_cov`` is the Epochs behind the average, ten
        or more, the fits are scored on held-out trials. Otherwise sensors are held out.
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

    References
    ----------
    Wipf, D. and Nagarajan, S. (2009). A unified Bayesian framework for MEG/EEG source imaging.
    NeuroImage, 44(3), 947-966.

    Examples
    --------
    >>> path = mne_sbl.sbl_lasso_path(evoked, forward, epochs, n_points=3, tmin=0.05, tmax=0.2)
    >>> sbl, lasso = path.with_n_sources(2)
    >>> lasso.sources[0].peak < sbl.sources[0].peak
    True
    """
    is_arrays = isinstance(evoked, np.ndarray)
    follow: Callable = on_arrays if is_arrays else partial(on_recording, verbose=verbose)
    fits, path, setup = follow(evoked, forward, noise_cov, truth, (n_points, fraction), options)
    rows = [setup.measure(fit) for fit in fits]
    table = {name: path.table[name] for name in ("position", "alpha", "noise_var", "cost")}
    table["penalty"] = fraction * table["position"]
    table |= {name: np.array([row[name] for row in rows]) for name in rows[0]}
    return LassoPath(fits, table, truth, setup)


def _text(value: str | float, form: str) -> str:
    return value if isinstance(value, str) else number(value, form)
