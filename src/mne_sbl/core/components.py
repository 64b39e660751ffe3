"""What can be active: the covariance components of the prior on the weights."""

from collections.abc import Sequence
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse import csc_array

from .blocks import Blocks
from .checks import check_unmasked, positive_integer

#: Asymmetry or a negative eigenvalue below this share of a covariance's largest entry or eigenvalue
#: is rounding error, even when the matrix was stored in single precision.
ROUNDING = 1e-6
#: A covariance is factored densely on its support, which takes minutes beyond this many columns.
MAX_COVARIANCE_SUPPORT = 10_000

Matrix: TypeAlias = "ArrayLike | sparse.sparray | sparse.spmatrix"
ComponentsLike: TypeAlias = "Components | Sequence[Components | Matrix] | None"
T = TypeVar("T")


class Components:
    """The components of the prior covariance Σ γᵢCᵢ, each held as a factor: Cᵢ = AᵢAᵢᵀ.

    Build them with a class method, and join sets with ``+``. They may overlap and have any rank.

    Attributes
    ----------
    n_columns : int
        The number of columns of the gain, which is the number of rows of each Aᵢ.
    is_identity : bool
        Whether the components are consecutive groups of the gain's own columns.
    factor : sparse array of shape (n_columns, sum of sizes)
        All the Aᵢ side by side.
    sizes : array of int, shape (n_components,)
        The number of columns of each Aᵢ.
    offsets : array of int, shape (n_components + 1,)
        Where each Aᵢ starts in ``factor``, and where the last ends.

    References
    ----------
    Wipf and Nagarajan (2009). A unified Bayesian framework for MEG/EEG source imaging.
    NeuroImage 44(3).

    Examples
    --------
    >>> pairs = mne_sbl.Components.groups(4, size=2)
    >>> both = pairs + mne_sbl.Components.from_factors([np.ones(4)])
    >>> mne_sbl.gamma_map(np.eye(4), [3.0, 3.0, 3.0, 3.0], components=both).gamma.round(2)
    array([0.  , 0.  , 8.75])
    """

    def __init__(self, n_columns: int, sizes: np.ndarray, factor: csc_array | None = None) -> None:
        self.n_columns, self.blocks = n_columns, Blocks(sizes)
        self.sizes, self.offsets = sizes, self.blocks.offsets
        self.is_identity = factor is None
        self.factor = sparse.eye_array(n_columns, format="csc") if factor is None else factor

    @classmethod
    def groups(cls, n_columns: int, size: int = 1) -> "Components":
        """Give each run of ``size`` consecutive columns one variance.

        Parameters
        ----------
        n_columns : int
            The number of columns of the gain.
        size : int
            The columns in each group. It must divide ``n_columns``.
        """
        n_columns, size = positive_integer("n_columns", n_columns), positive_integer("size", size)
        if n_columns % size:
            raise ValueError(
                f"{n_columns} columns do not divide into groups of {size}. "
                "Use Components.from_indices for groups of unequal size."
            )
        return cls(n_columns, np.full(n_columns // size, size))

    @classmethod
    def from_indices(cls, n_columns: int, indices: Sequence[ArrayLike]) -> "Components":
        """Give each set of column indices one variance, with its weights independent.

        Parameters
        ----------
        n_columns : int
            The number of columns of the gain.
        indices : list of list of int
            The columns of each component. The sets may overlap.
        """
        n_columns = positive_integer("n_columns", n_columns)
        sets = [np.asarray(members) for members in _listed(indices)]
        for number, members in enumerate(sets):
            if members.ndim != 1 or not members.size or members.dtype.kind not in "iu":
                raise ValueError(
                    f"Component {number} must be a non-empty list of integer column indices, not "
                    f"{members.dtype} of shape {members.shape}. For a mask, use np.flatnonzero."
                )
            if members.min() < 0 or members.max() >= n_columns:
                raise ValueError(f"Component {number} has indices outside 0 to {n_columns - 1}.")
            if len(np.unique(members)) < len(members):
                raise ValueError(f"Component {number} lists a column twice. List each once.")
        rows = np.concatenate(sets, dtype=np.intp)
        return cls.from_stacked(cls.groups(n_columns).factor[:, rows], list(map(len, sets)))

    @classmethod
    def from_factors(cls, factors: Sequence[Matrix]) -> "Components":
        """Use Cᵢ = AᵢAᵢᵀ for dense or sparse Aᵢ of shape (n_columns, rank) or (n_columns,).

        Parameters
        ----------
        factors : list of array
            One Aᵢ for each component.
        """
        return _joined([_matrix(f"Factor {i}", each) for i, each in enumerate(_listed(factors))])

    @classmethod
    def from_covariances(cls, covariances: Sequence[Matrix]) -> "Components":
        """Use dense or sparse positive semi-definite Cᵢ of shape (n_columns, n_columns).

        Parameters
        ----------
        covariances : list of array
            One Cᵢ for each component.
        """
        numbered = enumerate(_listed(covariances))
        return _joined([_root(f"Covariance {i}", matrix) for i, matrix in numbered])

    @classmethod
    def from_stacked(cls, factor: Matrix, sizes: ArrayLike) -> "Components":
        """Use all the Aᵢ side by side in one dense or sparse matrix, ``sizes[i]`` columns each.

        Parameters
        ----------
        factor : array of shape (n_columns, sum of sizes)
        sizes : list of int
        """
        factor, sizes = _matrix("The factor", factor), np.array(sizes)
        if sizes.ndim != 1 or not sizes.size or sizes.dtype.kind not in "iu" or sizes.min() < 1:
            raise ValueError("sizes must hold one positive integer a component.")
        if sizes.sum() != factor.shape[1]:
            raise ValueError(
                f"sizes add up to {sizes.sum()}, but the factor has {factor.shape[1]} columns."
            )
        return cls(factor.shape[0], sizes.astype(np.intp), factor)

    def restricted_factor(self, indices: np.ndarray) -> tuple[np.ndarray, csc_array]:
        """Return the sorted rows that the chosen components touch, and their factors on those."""
        part = self.factor[:, self.blocks.columns(indices)]
        rows, renumbered = np.unique(part.indices, return_inverse=True)
        shape = (len(rows), part.shape[1])
        return rows.astype(np.intp), csc_array((part.data, renumbered, part.indptr), shape)

    def __len__(self) -> int:
        return len(self.blocks)

    def __add__(self, other: "Components") -> "Components":
        return read_matrices([self, other]) if isinstance(other, Components) else NotImplemented

    def __repr__(self) -> str:
        return f"<Components | {len(self)} on {self.n_columns} columns>"


def as_components(components: ComponentsLike, n_columns: int, group_size: int = 1) -> Components:
    """Read the ``components`` and ``group_size`` options for a gain of ``n_columns`` columns.

    A list may hold ``Components`` and matrices, which are joined, or lists of column indices.
    Anything that could be read in two ways is refused.
    """
    if components is None:
        return Components.groups(n_columns, positive_integer("group_size", group_size))
    if group_size != 1:
        raise ValueError("Give group_size or components, not both. Components.groups makes groups.")
    if isinstance(components, list | tuple) and components:
        if all(isinstance(item, Components) or _is_matrix(item) for item in components):
            components = read_matrices(components)
        elif all(_is_index_list(item, n_columns) for item in components):
            components = Components.from_indices(n_columns, components)
    if not isinstance(components, Components):
        raise TypeError(
            "components must be Components, a list of them or of matrices, or a list of lists of "
            "column indices. Say what yours are with Components.from_indices, .from_factors or "
            ".from_covariances."
        )
    if components.n_columns != n_columns:
        raise ValueError(
            f"The components are for {components.n_columns} columns, but the gain has {n_columns}."
        )
    return components


def read_matrices(items: Sequence["Components | Matrix"]) -> Components:
    """Join dense or sparse matrices and ``Components``, in their order.

    A square matrix is a covariance Cᵢ, and any other is a factor Aᵢ.
    """
    if len(items) == 1 and isinstance(items[0], Components):
        return items[0]
    factors = [_factor(f"Component {number}", item) for number, item in enumerate(_listed(items))]
    pairs = zip(items, factors, strict=True)
    sizes = [item.sizes if isinstance(item, Components) else a.shape[1] for item, a in pairs]
    return _joined(factors, np.hstack(sizes))


def _joined(factors: list[csc_array], sizes: np.ndarray | None = None) -> Components:
    """Put checked factors side by side. Without ``sizes``, each is one component."""
    heights = sorted({factor.shape[0] for factor in factors})
    if len(heights) > 1:
        raise ValueError(
            f"Components on {heights[0]} and on {heights[1]} columns cannot be joined. Build all "
            "for the same gain, with one row for each of its columns."
        )
    sizes = np.array([factor.shape[1] for factor in factors]) if sizes is None else sizes
    return Components(heights[0], sizes, csc_array(sparse.hstack(factors, "csc")))


def _factor(name: str, item: "Components | Matrix") -> csc_array:
    if isinstance(item, Components):
        return item.factor
    if not _is_matrix(item):
        raise TypeError(
            f"components cannot hold this {type(item).__name__}. Give a square covariance or a "
            "factor with one column a waveform, or say what it is with LocationPrior or Components."
        )
    return (_root if np.shape(item)[0] == np.shape(item)[1] else _matrix)(name, item)


def _is_matrix(item: Matrix) -> bool:
    return (sparse.issparse(item) or isinstance(item, np.ndarray)) and np.ndim(item) == 2


def _is_index_list(item: object, n_columns: int) -> bool:
    """Whether this can only be indices. Integers, one a column, may be a mask or a factor."""
    if not isinstance(item, list | tuple | range | np.ndarray):
        return False
    item = np.asarray(item)
    if item.ndim != 1 or item.dtype.kind not in "iu":
        return False
    return len(item) != n_columns or np.array_equal(item, np.arange(n_columns))


def _listed(items: Sequence[T]) -> list[T]:
    if sparse.issparse(items) or not len(items):
        raise ValueError("Give a non-empty list with one entry a component.")
    return list(items)


def _matrix(name: str, given: Matrix) -> csc_array:
    """Copy a dense or sparse matrix, or a vector as one column, into checked sparse form."""
    check_unmasked(name, given)
    matrix: sparse.sparray = given if sparse.issparse(given) else np.asarray(given)
    if matrix.ndim == 1:
        matrix = matrix.reshape((-1, 1))
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be a non-empty real matrix, not {matrix.dtype} of shape {matrix.shape}."
        )
    matrix = csc_array(matrix, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        raise ValueError(f"{name} holds NaN or infinity. Remove or replace those values.")
    return matrix


def _root(name: str, covariance: Matrix) -> csc_array:
    """Factor a covariance on the rows where it is not zero."""
    matrix = _matrix(name, covariance)
    n_columns = matrix.shape[0]
    if matrix.shape[1] != n_columns:
        raise ValueError(
            f"{name} has shape {matrix.shape} and is not square. For a factor, use from_factors."
        )
    if not matrix.nnz:
        return csc_array((n_columns, 1))
    if abs(matrix - matrix.T).max() > ROUNDING * abs(matrix).max():
        raise ValueError(f"{name} is not symmetric. For a factor, use from_factors.")
    support = np.unique(matrix.indices)
    diagonal = matrix.diagonal()[support]
    if matrix.nnz == np.count_nonzero(diagonal):
        values, vectors = diagonal, sparse.eye_array(len(support), format="csc")
        kept = values > 0
    elif len(support) > MAX_COVARIANCE_SUPPORT:
        raise ValueError(
            f"{name} couples {len(support)} columns, above the limit of {MAX_COVARIANCE_SUPPORT}. "
            "Give its factor to from_factors instead."
        )
    else:
        values, vectors = np.linalg.eigh(matrix[:, support][support].toarray())
        kept = values > len(values) * np.finfo(float).eps * values.max()
    if values.min() < -ROUNDING * abs(values).max():
        raise ValueError(
            f"{name} is not positive semi-definite: its eigenvalues run from {values.min():.3g} "
            f"to {values.max():.3g}. Set the negative ones to zero."
        )
    root = csc_array(vectors[:, np.flatnonzero(kept)] * np.sqrt(values[kept]))
    return csc_array((root.data, support[root.indices], root.indptr), (n_columns, kept.sum()))
