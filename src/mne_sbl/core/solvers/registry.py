"""The solvers by name."""

from collections.abc import Callable

from ..hyperpriors import Hyperprior
from .convex_bound import ConvexBoundUpdate
from .driver import Solver
from .em import EM
from .exact_fit import ExactFit
from .greedy import Greedy
from .mackay import MacKay
from .soc import ReweightedSOC
from .vb import VB

SOLVERS: dict[str, Callable[[], Solver]] = {
    "soc": ReweightedSOC,
    "em": EM,
    "mackay": MacKay,
    "convex_bound": ConvexBoundUpdate,
    "greedy": Greedy,
    "vb": VB,
}


def as_solver(solver: str | Solver, hyperprior: Hyperprior) -> Solver:
    """Return the solver that a name stands for, or the object, unless it refuses the hyperprior."""
    if solver == "auto":
        solver = "soc" if hyperprior.concave else "em"
    method = SOLVERS[solver]() if isinstance(solver, str) and solver in SOLVERS else solver
    if not isinstance(method, Solver):
        names = ", ".join(map(repr, ["auto", *SOLVERS]))
        raise ValueError(f"solver must be one of {names} or a Solver, not {solver!r}.")
    if reason := method.refusal(hyperprior):
        raise ValueError(f"solver={solver!r} cannot take {hyperprior!r}: {reason}")
    return method if method is solver else ExactFit(method)
