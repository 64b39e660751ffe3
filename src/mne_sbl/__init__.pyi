from .core.components import Components as Components
from .core.gamma_map import gamma_map as gamma_map
from .core.hyperpriors import Exponential as Exponential
from .core.hyperpriors import Flat as Flat
from .core.hyperpriors import Hyperprior as Hyperprior
from .core.hyperpriors import LassoLimit as LassoLimit
from .core.methods import ConvexBound as ConvexBound
from .core.methods import GammaMAP as GammaMAP
from .core.methods import VariationalBayes as VariationalBayes
from .core.methods import WeightMAP as WeightMAP
from .core.penalties import CustomHyperprior as CustomHyperprior
from .core.penalties import InverseGamma as InverseGamma
from .core.posterior import GammaMapResult as GammaMapResult
from .core.priors import CustomPrior as CustomPrior
from .core.priors import GeneralizedGaussian as GeneralizedGaussian
from .core.priors import Jeffreys as Jeffreys
from .core.priors import Laplace as Laplace
from .core.priors import StudentT as StudentT
from .core.solvers.driver import ConvergenceWarning as ConvergenceWarning
from .meeg.inverse import fit_inverse as fit_inverse
from .meeg.inverse import solve_inverse as solve_inverse
from .nonnegative import nonnegative_code as nonnegative_code

__version__: str
from .meeg.fit import InverseFit as InverseFit
from .meeg.source import Source as Source
from .meeg.storage import read_fit as read_fit
