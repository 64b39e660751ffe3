"""Climb the log posterior by adding, moving, re-tiling, merging and dropping terms.

The moves are only proposals: each is kept only if it raises :attr:`Posterior.value`.
"""

from dataclasses import replace

import numpy as np

from ..gamma_map import TOLERANCE
from ..threads import one_thread
from .data import Columns
from .model import DIFFUSE, EEG_GAIN_ERROR, Model, Term
from .posterior import Posterior
from .scan import PlaceScan, Probes, best_tile, further_tile
from .variances import solve_gammas, update_noise

#: More terms than this, or than half the dimensions, cannot be told apart.
MAX_TERMS = 40
#: The most tiles of one term.
MAX_TILES = 6
#: The variance of an exact forward model's error, relative to the usual.
EXACT = 0.02
#: Nats. A move that starts this far behind does not catch up once the rest adapts.
_HOPELESS = 12.0
#: The tolerance on γ's stationarity until the search ends.
_ROUGH = 0.1
#: The candidates of a family that a move scores on the log posterior.
_TRIED = 16
#: The most sweeps over the terms in a row.
_SWEEPS = 8


def search_with_error(
    model: Model, columns: Columns, error: float
) -> tuple[Posterior, Posterior, bool]:
    """Search a model whose ``columns`` were limited by this forward error, as :func:`search` does.

    A phantom or a simulation has far less error, and the limit can then hide a source. So if strong
    data are not explained, and a few dipoles with little error do explain them, those are taken.
    """
    found, restoring = search(model), model.columns.restoring
    is_strong = restoring is not None and np.any(np.sum(restoring**2, axis=0) > 1 / np.sqrt(EXACT))
    if not is_strong or _explains(found[0]) or len(found[0].terms) > 3:
        return found
    exact = search(replace(model, columns=columns.limited(error * EXACT)))
    is_few = 0 < len(exact[0].terms) <= max(len(found[0].terms), 1) + 1
    return exact if is_few and _explains(exact[0]) else found


def _explains(posterior: Posterior) -> bool:
    """Tell whether focal responses leave about the noise that was measured."""
    band, group, _ = posterior.state.levels
    return all(term.family > 0 for term in posterior.terms) and bool((band * group).max() < 1.2)


@one_thread()
def search(model: Model) -> tuple[Posterior, Posterior, bool]:
    """Return the best state found, the state with no term, and whether the search came to rest."""
    probes, start = Probes(model), Posterior(model, model.empty())
    empty, obvious = _adapted(start, 3), _obvious(start, probes)
    best = _grown(_best([empty, obvious]), probes)
    if not best.terms and any(term.family > 0 for term in obvious.terms):
        best = _best([best, _grown(obvious, probes)])  # the risen noise may have hidden them
    for gain in np.exp([-2 * EEG_GAIN_ERROR, 2 * EEG_GAIN_ERROR]) if model.eeg is not None else ():
        if not best.terms:  # the gain is learned from sources, and a wrong one can hide them all
            start = Posterior(model, replace(model.empty(), eeg_gain=float(gain)))
            if (obvious := _obvious(start, probes)).terms:
                best = _best([best, _grown(obvious, probes)])
    for _ in range(MAX_TERMS):
        other = _reconsidered(best, probes)
        if other is None:
            break
        best = _grown(other, probes)
    return solve_gammas(_settled(best, 0.2), TOLERANCE), empty, other is None


def log_bayes_factor(best: Posterior, numbers: list[int]) -> float:
    """Return what the log posterior loses without these terms, once the γ and the noise adapt.

    If ongoing activity in their place loses less, that counts.
    """
    rest = best.with_terms(*(t for number, t in enumerate(best.terms) if number not in numbers))
    rivals, term = [_adapted(rest, 2)], best.terms[numbers[0]]
    if len(best.model.kinds) > 1 and term.family != DIFFUSE:
        other = moved(rest, best_tile(rest, term, True)[0], "near")
        rivals.append(_adapted(rest.with_terms(*rest.terms, other)))
    return best.value - _best(rivals).value


def strongest_term(
    posterior: Posterior, probes: Probes, *, diffuse: bool = True
) -> tuple[Term, float]:
    """Return the one response that adds most to a state, and about what it adds.

    This is the search's first step, over every place and tile, with the noise held as it is.
    """
    seed = best_tile(posterior, probes.best(posterior)[0], False)[0]
    options = [best_tile(posterior, moved(posterior, seed, "coarse"), False)]
    return max(options + (_diffuse_term(posterior) if diffuse else []), key=lambda each: each[1])


def refitted(start: Posterior) -> Posterior:
    """Fit a state to other data: each term moves to its best place anywhere, or is dropped."""
    best = start
    for number, term in enumerate(start.terms):
        if term.family != DIFFUSE:
            best = _better(best, number, moved(best.without(number), term, "coarse"))
    best = solve_gammas(best, _ROUGH)
    while best.terms:
        rest = _best([best.without(number) for number in range(len(best.terms))])
        if rest.value < best.value:
            break
        best = solve_gammas(rest, _ROUGH)
    return best


def _obvious(best: Posterior, probes: Probes, *, diffuse: bool = True) -> Posterior:
    """Add the strong terms with the noise held as it is, which would rise and hide them."""
    count = len(best.terms)
    while options := _additions(best, probes, diffuse, 2 * _HOPELESS):
        grown = _best([solve_gammas(each, _ROUGH) for each in options])
        if grown.value < best.value + _HOPELESS or len(grown.terms) <= len(best.terms):
            break
        for _ in range(_SWEEPS if len(grown.terms) > 1 else 1):
            before, grown = grown.value, solve_gammas(_swept(grown), _ROUGH)
            if grown.value < before + _HOPELESS / 2:
                break
        best = grown
    return _adapted(best, 2) if len(best.terms) > count else best


def _grown(best: Posterior, probes: Probes, *, diffuse: bool = True) -> Posterior:
    """Add terms while that helps."""
    while options := _additions(best, probes, diffuse, -_HOPELESS):
        grown = _best([_adapted(each) for each in options])
        if grown.value < best.value - _HOPELESS / 2:
            break
        before, best = best, _best([best, _adapted(_swept(grown))])
        if len(best.terms) <= len(before.terms):
            break
    return _settled(best, 1.0, "coarse")


def _settled(best: Posterior, tolerance: float, reach: str = "near") -> Posterior:
    """Sweep until the log posterior rises by less than ``tolerance``, or a few times."""
    for count in range(_SWEEPS if best.terms else 0):
        before, best = best.value, _adapted(_swept(best, "near" if count else reach))
        if best.value < before + tolerance:
            break
    return best


def _additions(
    posterior: Posterior, probes: Probes, diffuse: bool, least: float
) -> list[Posterior]:
    """Propose a response, ongoing activity and diffuse activity, if each gains about ``least``."""
    model, terms = posterior.model, posterior.terms
    if len(terms) >= min(MAX_TERMS, max(len(model.spread) // 2, 1)):
        return []
    options = []
    for seed, is_ongoing in zip(probes.best(posterior), model.kinds, strict=False):
        term, gain = best_tile(posterior, seed, is_ongoing)
        if gain > least - 2 * _HOPELESS or not is_ongoing:
            options.append(best_tile(posterior, moved(posterior, term, "coarse"), is_ongoing))
    options += _diffuse_term(posterior) if diffuse else []
    least = max(least, max(gain for _, gain in options) / 2 - _HOPELESS)
    return [posterior.with_terms(*terms, term) for term, gain in options if gain > least]


def _diffuse_term(posterior: Posterior) -> list[tuple[Term, float]]:
    """Propose diffuse activity with its gain, unless it is there already or not allowed."""
    if DIFFUSE not in posterior.model.allowed or any(t.family == DIFFUSE for t in posterior.terms):
        return []
    return [best_tile(posterior, Term(DIFFUSE, 0, np.ones((1, 1)), (), np.empty(0)), False)]


def moved(rest: Posterior, term: Term, reach: str) -> Term:
    """Return the term at its best place, in any family that is open to it."""
    model, scan = rest.model, PlaceScan(rest, term)
    families = [0] if model.is_ongoing(term) else [f for f in model.allowed if f != DIFFUSE]
    best = max((scan.places(f, _TRIED, reach) for f in families), key=lambda each: each.gains.max())
    return best.term(term, int(best.gains.argmax()))


def _swept(best: Posterior, reach: str = "near") -> Posterior:
    """Improve each term's place and tiles in turn, given the others."""
    model = best.model
    for number in reversed(range(len(best.terms))):
        term = best.terms[number]
        if model.is_ongoing(term) and reach == "near" and number < len(best.terms) - 1:
            continue  # its place matters little
        rest = best.without(number)
        if term.family != DIFFUSE:
            best = _better(best, number, moved(rest, term, reach))
            term = best.terms[number]
        if len(term.tiles) == 1:
            other = best_tile(rest, term, model.is_ongoing(term))[0]
        else:
            kept = np.argsort(-term.gamma)[:-1]
            other = replace(term, tiles=tuple(term.tiles[i] for i in kept), gamma=term.gamma[kept])
        best = best if other.tiles == term.tiles else _better(best, number, other)
        while len(best.terms[number].tiles) < MAX_TILES:
            other, gain = further_tile(best, best.terms[number])
            if gain < 0 or (grown := _better(best, number, other)) is best:
                break
            best = grown
        if rest.value > best.value + _HOPELESS / 4:
            best = rest
    return best


def _reconsidered(best: Posterior, probes: Probes) -> Posterior | None:
    """Return a better state that lacks one term, merges it or changes its kind, if there is one."""
    model = best.model
    rests = [best.without(number) for number in range(len(best.terms))]
    for number in np.argsort([-rest.value for rest in rests]).tolist():
        rest, term, options = rests[number], best.terms[number], []
        if term.family == DIFFUSE:
            start = _best([_adapted(rest, 2), _obvious(rest, probes, diffuse=False)])
            options.append(_grown(start, probes, diffuse=False))
        else:
            other, gain = best_tile(rest, term, not model.is_ongoing(term))
            if len(model.kinds) > 1 and gain > (best.value - rest.value) / 2 - _HOPELESS:
                options.append(rest.with_terms(*rest.terms, moved(rest, other, "coarse")))
            if rest.value > best.value - 3 * _HOPELESS and not model.is_ongoing(term):
                options.append(_adapted(rest))
            for other, gain in [] if model.is_ongoing(term) else _diffuse_term(rest):
                if gain > (best.value - rest.value) / 2 - _HOPELESS / 2:
                    options.append(_adapted(rest.with_terms(*rest.terms, other)))
            options += _merged(best, rest, number)
            options = [_adapted(_swept(option)) for option in options]
        if (option := _best([best, *options])).value > best.value + 1e-3:
            return option
    return None


def _merged(best: Posterior, rest: Posterior, number: int) -> list[Posterior]:
    """Give a term's tiles to a stronger one whose field is nearly the same, if there is one."""
    term, field = best.terms[number], best.fields[best.parts[number]]
    for index, other in enumerate(rest.terms):
        theirs = rest.fields[rest.parts[index]]
        is_alike = np.sum((theirs @ field.T) ** 2) > 0.8 * np.sum((field @ field.T) ** 2)
        is_kind = best.model.is_ongoing(other) == best.model.is_ongoing(term)
        if is_alike and is_kind and other.gamma.sum() >= term.gamma.sum():
            tiles, inverse = np.unique(other.tiles + term.tiles, return_inverse=True)
            gamma = np.bincount(inverse, np.concatenate([other.gamma, term.gamma]))
            joined = replace(other, tiles=tuple(tiles.tolist()), gamma=gamma)
            return [rest.with_terms(*rest.terms[:index], joined, *rest.terms[index + 1 :])]
    return []


def _best(posteriors: list[Posterior]) -> Posterior:
    return max(posteriors, key=lambda each: each.value)


def _better(posterior: Posterior, number: int, term: Term) -> Posterior:
    terms = posterior.terms
    return _best([posterior, posterior.with_terms(*terms[:number], term, *terms[number + 1 :])])


def _adapted(posterior: Posterior, rounds: int = 1) -> Posterior:
    """Update the noise and the γ in turn."""
    for _ in range(rounds):
        posterior = solve_gammas(_best([posterior, update_noise(posterior)]), _ROUGH)
    return posterior
