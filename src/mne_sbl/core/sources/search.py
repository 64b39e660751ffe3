"""Climb the log posterior by adding, moving, re-tiling and dropping terms.

The moves are only proposals: each is kept if it raises :attr:`Posterior.value`, and never otherwise.
"""

from dataclasses import replace

import numpy as np

from ..gamma_map import TOLERANCE
from ..threads import one_thread
from .model import DIFFUSE, Model, Term
from .posterior import Posterior
from .scan import PlaceScan, Probes, best_tile, further_tile
from .variances import solve_gammas, update_noise

#: More terms than this, or than half the dimensions, cannot be told apart.
MAX_TERMS = 40
#: The most tiles of one term.
MAX_TILES = 6
#: Nats. A smaller rise ends the search.
_SMALL = 1.0
#: A move that starts this many nats behind does not catch up once the rest adapts.
_HOPELESS = 12.0
_ROUGH = 0.1
_EXACTLY_SCORED = 16


@one_thread()
def search(model: Model) -> tuple[Posterior, Posterior, bool]:
    """Return the best state found, the state with no term, and whether the search came to rest."""
    probes, empty = Probes(model), adapted(Posterior(model, model.empty()), 3)
    best = _grown(empty, probes)
    for _ in range(MAX_TERMS):
        other = _reconsidered(best, probes)
        if other is None:
            return solve_gammas(best, TOLERANCE), empty, True
        best = _grown(other, probes)
    return solve_gammas(best, TOLERANCE), empty, False


def _grown(best: Posterior, probes: Probes, *, diffuse: bool = True) -> Posterior:
    """Add terms while that helps."""
    for _ in range(2 * MAX_TERMS):
        options = [adapted(each) for each in _additions(best, probes, diffuse)]
        grown = max(options, key=lambda each: each.value, default=None)
        if grown is None or grown.value < best.value - _HOPELESS / 2:
            break
        grown = _swept(grown)
        if grown.value < best.value + 1e-3 or len(grown.terms) <= len(best.terms):
            best = max(best, grown, key=lambda each: each.value)
            break
        best = grown
    for count in range(MAX_TERMS):
        before, best = best.value, _swept(best, "near" if count else "coarse")
        if best.value < before + _SMALL:
            break
    return best


def _additions(posterior: Posterior, probes: Probes, diffuse: bool) -> list[Posterior]:
    """Propose a new response, new ongoing activity, and diffuse activity."""
    model, terms = posterior.model, posterior.terms
    if len(terms) >= min(MAX_TERMS, max(len(model.spread) // 2, 1)):
        return []
    seeds = zip(probes.best(posterior), (False, True), strict=True)
    tiled = [best_tile(posterior, seed, [is_ongoing]) for seed, is_ongoing in seeds]
    lead = max(gain for _, gain in tiled)
    options = []
    for term, gain in tiled:
        if gain > max(-_HOPELESS, lead / 2 - _HOPELESS):
            moved = _moved(posterior, term)
            options.append(best_tile(posterior, moved, [model.is_ongoing(term)]))
    if diffuse and DIFFUSE in model.allowed and all(term.family != DIFFUSE for term in terms):
        options.append(
            best_tile(posterior, Term(DIFFUSE, 0, np.ones((1, 1)), (), np.empty(0)), [False])
        )
    lead = max((gain for _, gain in options), default=0)
    least = max(-_HOPELESS, lead / 2 - _HOPELESS)
    return [posterior.with_terms(*terms, term) for term, gain in options if gain > least]


def _moved(rest: Posterior, term: Term, reach: str = "coarse") -> Term:
    """Return the term at its best place, in any family that is open to it."""
    model, scan = rest.model, PlaceScan(rest, term)
    families = [0] if model.is_ongoing(term) else [f for f in model.allowed if f != DIFFUSE]
    best = max(
        (scan.places(f, _EXACTLY_SCORED, reach) for f in families), key=lambda p: p.gains.max()
    )
    return best.term(term, int(best.gains.argmax()))


def _swept(best: Posterior, reach: str = "near") -> Posterior:
    """Improve each term in turn, given the others, and then all the variances."""
    for number in reversed(range(len(best.terms))):
        rest, term = best.without(number), best.terms[number]
        if best.model.is_ongoing(term) and reach == "near" and number < len(best.terms) - 1:
            continue  # its place matters little
        if term.family != DIFFUSE:
            best = _better(best, number, _moved(rest, term, reach))
        if len(term.tiles) == 1:
            kinds = [best.model.is_ongoing(term)]
            term, _ = best_tile(rest, best.terms[number], kinds)
            if term.tiles != best.terms[number].tiles:
                best = _better(best, number, term)
        else:
            weakest = np.argmin(term.gamma)
            tiles, gamma = (
                np.delete(term.tiles, weakest),
                np.delete(best.terms[number].gamma, weakest),
            )
            best = _better(
                best, number, replace(best.terms[number], tiles=tuple(tiles.tolist()), gamma=gamma)
            )
        while len(best.terms[number].tiles) < MAX_TILES:
            term, gain = further_tile(best, best.terms[number])
            if gain < 0 or (grown := _better(best, number, term)) is best:
                break
            best = grown
        if rest.value > best.value + _HOPELESS / 4:
            best = rest
    return adapted(best)


def _better(posterior: Posterior, number: int, term: Term) -> Posterior:
    other = posterior.with_terms(*posterior.terms[:number], term, *posterior.terms[number + 1 :])
    return other if other.value > posterior.value else posterior


def adapted(posterior: Posterior, rounds: int = 1) -> Posterior:
    """Update the noise and the γ in turn."""
    for _ in range(rounds):
        other = update_noise(posterior)
        posterior = solve_gammas(other if other.value > posterior.value else posterior, _ROUGH)
    return posterior


def _reconsidered(best: Posterior, probes: Probes) -> Posterior | None:
    """Return a better state that lacks one term or has it as the other kind, if there is one."""
    model = best.model
    rests = [best.without(number) for number in range(len(best.terms))]
    for number in np.argsort([-rest.value for rest in rests]).tolist():
        rest, term = rests[number], best.terms[number]
        options = []
        if term.family == DIFFUSE:
            options.append(_grown(rest, probes, diffuse=False))
        else:
            other, gain = best_tile(rest, term, [not model.is_ongoing(term)])
            if gain > (best.value - rest.value) / 2 - _HOPELESS:
                options.append(_swept(rest.with_terms(*rest.terms, _moved(rest, other))))
            if rest.value > best.value - 2 * _HOPELESS and not model.is_ongoing(term):
                options.append(_swept(adapted(rest)))
        for option in options:
            if option.value > best.value:
                return option
    return None
