"""How well a fit matches the sensors, and whether its noise model holds."""

import mne
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter, LogLocator, NullFormatter

from ..meeg.inputs.channels import ELECTRODE_TYPES, GROUP_NAMES
from ..meeg.result.fit import InverseFit
from ..meeg.result.maps import sample_at
from .style import COLORS, FONT, GREY, Panels, finish, heading, new_axes, tidy, time_axis

#: Each kind of channel's name, its unit, and that unit's number in one SI unit.
_UNITS = {"mag": ("MEG", "fT", 1e15), "grad": ("Gradiometers", "fT/cm", 1e13)}
_UNITS |= {kind: (GROUP_NAMES[kind], "µV", 1e6) for kind in ELECTRODE_TYPES}
_PARTS = ("Data", "Fit", "Residual")


def plot_residual(
    fit: InverseFit,
    *,
    time: float | None = None,
    condition: int = 0,
    axes: Panels | None = None,
    show: bool = True,
) -> Figure:
    """Draw the data, the field of the sources and the residual, each with its topography.

    Each kind of channel has a row, on one scale. The dashed line is the topographies' time.

    Parameters
    ----------
    fit : InverseFit
    time : float | None
        In seconds. The default is when the whitened data are largest in the fitted window.
    condition : int
        Which condition of a joint fit.
    axes : array of Axes | None
        Six for each kind of channel: traces then topography, for the data, fit and residual.
    show : bool

    Examples
    --------
    >>> figure = mne_sbl.viz.plot_residual(fit, time=0.1)
    """
    fit = fit.condition(condition)
    evoked, residual, times = fit.evokeds[0], fit.residual.data, fit.times
    if time is None:
        power = np.sum((fit.noise.whitener @ evoked.data) ** 2, axis=0)
        sample = int(np.argmax(np.where(fit.in_window, power, -1)))
    else:
        sample = sample_at(times, time)
    kinds = [kind for kind in _UNITS if kind in fit.sensors.types]
    height, what = 0.45 + 1.15 * len(kinds), f"six for each of {', '.join(kinds)}"
    panels = new_axes(len(kinds), 6, height, axes, what, width_ratios=[1.8, 1] * 3)
    for row, kind in enumerate(kinds):
        picks, (name, unit, scale) = np.flatnonzero(fit.sensors.types == kind), _UNITS[kind]
        name = "Magnetometers" if kind == "mag" and "grad" in kinds else name
        parts = scale * np.array([evoked.data, evoked.data - residual, residual])[:, picks]
        limit, info = 1.05 * np.abs(parts).max() or 1.0, mne.pick_info(evoked.info, picks)
        map_limit = np.abs(parts[..., sample]).max() or 1.0
        for column, (title, part) in enumerate(zip(_PARTS, parts, strict=True)):
            ax, map_ax = panels[6 * row + 2 * column :][:2]
            lines = [np.column_stack([1e3 * times, channel]) for channel in part]
            ax.add_collection(LineCollection(lines, colors="0.15", linewidths=0.25, alpha=0.6))
            ax.axvline(1e3 * times[sample], c=COLORS[0], lw=0.7, ls="--")
            ax.set_ylim(-limit, limit)
            time_axis(ax, times, fit.window)
            xlabel = "Time (ms)" if row == len(kinds) - 1 else ""
            tidy(ax, xlabel, "" if column else f"{name}\n({unit})", "" if row else title)
            ax.tick_params(labelleft=not column)
            draw_topography(map_ax, part[:, sample], info, map_limit, unit)
            heading(map_ax, "" if row else f"{1e3 * times[sample]:.0f} ms")
    return finish(panels[0], show and axes is None)


def plot_noise(
    fit: InverseFit, *, condition: int = 0, axes: Panels | None = None, show: bool = True
) -> Figure:
    """Check the noise model: whitened noise has a power of 1 and a standard normal distribution.

    A residual well above 1 holds activity that the sources miss, or more noise than was assumed.
    Data well below 1 mean that the noise was overstated.

    Parameters
    ----------
    fit : InverseFit
        Of an average, of several, or of Raw data.
    condition : int
        Which condition of a joint fit.
    axes : array of Axes | None
        Two: the power over time, and the distribution.
    show : bool

    Examples
    --------
    >>> figure = mne_sbl.viz.plot_noise(fit)
    """
    data, residual = whitened(fit, condition)
    over_time, spread = new_axes(1, 2, 2.0, axes, "power and distribution", width_ratios=[2.2, 1])
    for values, color, name in ((data, "0.15", "Data"), (residual, COLORS[1], "Residual")):
        over_time.plot(1e3 * fit.times, np.mean(values**2, axis=0), c=color, lw=1, label=name)
    over_time.axhline(1, c=COLORS[0], lw=0.8, ls="--", label="Assumed noise")
    if data.any():
        over_time.set_yscale("log")
        over_time.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        over_time.yaxis.set_major_formatter(FormatStrFormatter("%g"))
        over_time.yaxis.set_minor_formatter(NullFormatter())
    time_axis(over_time, fit.times, fit.window)
    tidy(over_time, "Time (ms)", "Whitened power")
    over_time.legend(fontsize=FONT - 1, frameon=False)

    values = residual[:, fit.in_window].ravel()
    reach = max(4.0, np.percentile(np.abs(values), 99.5))
    spread.stairs(*np.histogram(values, 50, (-reach, reach), density=True), fill=True, alpha=0.6)
    x = np.linspace(-reach, reach, 200)
    spread.plot(x, np.exp(-(x**2) / 2) / np.sqrt(2 * np.pi), c=COLORS[0], lw=0.8, ls="--")
    tidy(spread, "Whitened residual", "Density")
    return finish(spread, show and axes is None)


def whitened(fit: InverseFit, condition: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a condition's data and residual in units of its noise, each (rank, n_times)."""
    if fit.fitted.has_trials:
        raise ValueError(
            "A fit of Epochs keeps only their average, whose noise is not the one it assumed. "
            "Check the covariance with mne.Evoked.plot_white."
        )
    one = fit.condition(condition)
    share = one.evokeds[0].nave / np.mean([evoked.nave for evoked in fit.evokeds])
    whitener = np.sqrt(share) * fit.noise.whitener
    return whitener @ one.evokeds[0].data, whitener @ one.residual.data


def draw_topography(ax: Axes, values: np.ndarray, info: mne.Info, limit: float, unit: str) -> None:
    is_paired = info.get_channel_types()[0] == "grad"
    scale = {"cmap": "Reds", "vlim": (0, limit)} if is_paired else {"vlim": (-limit, limit)}
    try:
        if not all(np.nan_to_num(channel["loc"][:3]).any() for channel in info["chs"]):
            raise ValueError("MNE would guess the missing positions")
        options = {"cmap": "RdBu_r", "contours": 0, "sensors": False, "res": 48, **scale}
        mne.viz.plot_topomap(values, info, axes=ax, show=False, **options)
    except (ValueError, RuntimeError):  # sensors with no position, or several at one place
        ax.set_axis_off()
        caption = "no flat layout"
    else:
        caption = f"{'0 to ' if is_paired else '±'}{float(f'{limit:.2g}'):g} {unit}"
    for line in ax.lines:
        line.set_linewidth(0.5)
    ax.text(0.5, -0.02, caption, transform=ax.transAxes, ha="center", va="top", size=6, c=GREY)
