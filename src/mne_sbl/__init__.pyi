from .meeg.inverse import fit_inverse as fit_inverse
from .meeg.inverse import solve_inverse as solve_inverse

__version__: str
