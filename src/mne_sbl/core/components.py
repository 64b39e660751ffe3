"""What can be active: the covariance components of the prior on the weights."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from .blocks import Blocks
from .checks import check_unmasked, positive_integer

#: Asymmetry or a negative eigenvalue below this share of a covariance's largest entry or eigenvalue
#: is rounding error, even when the matrix was stored in single precision.
ROUNDING = 1e-6
#: A covariance is factored densely on its support, which takes minutes beyond this many columns.
MAX_COVARIANCE_SUPPORT = 10_000


class Components:
    """The components of the prior covariance Σ γᵢCᵢ, each held as a factor: Cᵢ = AᵢAᵢᵀ.

    Build them with a class method, and join sets with ``+``. They may overlap and have any rank.

    Attributes
    ----------
    n_columns : int
        The number of columns of the gain, which is the number of rows of each Aᵢ.
    is_identity : bool
        Whether the components are consecutive groups of the gain's own columns.
    """

    def __init__(self, n_columns: int, sizes: np.ndarray, factor: sparse.csc_array | None) -> None:
        self.n_columns = n_columns
        self.blocks = Blocks(sizes)
        self.is_identity = factor is None
        self._factor = factor

    @classmethod
    def groups(cls, n_columns: int, size: int = 1) -> "Components":
        """Give each run of ``size`` consecutive columns one variance."""
        n_columns, size = positive_integer("n_columns", n_columns), positive_integer("size", size)
        if n_columns % size:
            raise ValueError(
                f"{n_columns} columns do not divide into groups of {size}. "
                "Use Components.from_indices for groups of unequal size."
            )
        return cls(n_columns, np.full(n_columns // size, size), None)

    @classmethod
    def from_indices(cls, n_columns: int, indices: Sequence[Any]) -> "Components":
        """Give each set of column indices one variance, with its weights independent."""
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
        layout = (np.ones(len(rows)), rows, np.arange(len(rows) + 1))
        factor = sparse.csc_array(layout, shape=(n_columns, len(rows)))
        return cls.from_stacked(factor, [len(members) for members in sets])

    @classmethod
    def from_factors(cls, factors: Sequence[Any]) -> "Components":
        """Use Cᵢ = AᵢAᵢᵀ for dense or sparse Aᵢ of shape (n_columns, rank) or (n_columns,)."""
        parts = [_matrix(f"Factor {i}", factor) for i, factor in enumerate(_listed(factors))]
        heights = sorted({part.shape[0] for part in parts})
        if len(heights) > 1:
            raise ValueError(
                f"Every factor needs one row a column of the gain. Got {heights} rows."
            )
        return cls.from_stacked(sparse.hstack(parts, "csc"), [part.shape[1] for part in parts])

    @classmethod
    def from_covariances(cls, covariances: Sequence[Any]) -> "Components":
        """Use dense or sparse positive semi-definite Cᵢ of shape (n_columns, n_columns)."""
        return cls.from_factors(
            [_root(f"Covariance {i}", matrix) for i, matrix in enumerate(_listed(covariances))]
        )

    @classmethod
    def from_stacked(cls, factor: Any, sizes: Any) -> "Components":
        """Use all the Aᵢ side by side in one dense or sparse matrix, ``sizes[i]`` columns each."""
        factor, sizes = _matrix("The factor", factor), np.array(sizes)
        if sizes.ndim != 1 or not sizes.size or sizes.dtype.kind not in "iu" or sizes.min() < 1:
            raise ValueError("sizes must hold one positive integer a component.")
        if sizes.sum() != factor.shape[1]:
            raise ValueError(
                f"sizes add up to {sizes.sum()}, but the factor has {factor.shape[1]} columns."
            )
        return cls(factor.shape[0], sizes.astype(np.intp), factor)

    @property
    def sizes(self) -> np.ndarray:
        """The number of columns of each Aᵢ."""
        return self.blocks.sizes

    @property
    def offsets(self) -> np.ndarray:
        """Where each Aᵢ starts in ``factor``, and where the last ends: ``len(self) + 1`` values."""
        return self.blocks.offsets

    @cached_property
    def factor(self) -> sparse.csc_array:
        """All the Aᵢ side by side, of shape (n_columns, sum of sizes)."""
        if self._factor is None:
            return sparse.csc_array(sparse.identity(self.n_columns, format="csc"))
        return self._factor

    def restricted_factor(self, indices: np.ndarray) -> tuple[np.ndarray, sparse.csc_array]:
        """Return the sorted rows that the chosen components touch, and their factors on those."""
        part = self.factor[:, self.blocks.columns(indices)]
        rows, renumbered = np.unique(part.indices, return_inverse=True)
        shape = (len(rows), part.shape[1])
        return rows.astype(np.intp), sparse.csc_array((part.data, renumbered, part.indptr), shape)

    def __len__(self) -> int:
        return len(self.blocks)

    def __add__(self, other: "Components") -> "Components":
        if not isinstance(other, Components):
            return NotImplemented
        return read_matrices([self, other])

    def __repr__(self) -> str:
        return f"<Components | {len(self)} on {self.n_columns} columns>"


def as_components(components: Any, n_columns: int, group_size: int = 1) -> Components:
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


def read_matrices(items: Sequence[Any]) -> Components:
    """Join dense or sparse matrices and ``Components``, in their order.

    A square matrix is a covariance Cᵢ, and any other is a factor Aᵢ.
    """
    parts = [_read_matrix(number, item) for number, item in enumerate(_listed(items))]
    if len(parts) == 1:
        return parts[0]
    heights = sorted({part.n_columns for part in parts})
    if len(heights) > 1:
        raise ValueError(
            f"Components on {heights[0]} and on {heights[1]} columns cannot be joined. Build all "
            "for the same gain, with one row for each of its columns."
        )
    factor = sparse.csc_array(sparse.hstack([part.factor for part in parts], "csc"))
    return Components(heights[0], np.concatenate([part.sizes for part in parts]), factor)


def _read_matrix(number: int, item: Any) -> Components:
    if isinstance(item, Components):
        return item
    if not _is_matrix(item):
        raise TypeError(
            f"components cannot hold this {type(item).__name__}. Give a square covariance or a "
            "factor with one column a waveform, or say what it is with LocationPrior or Components."
        )
    read = _root if item.shape[0] == item.shape[1] else _matrix
    factor = read(f"Component {number}", item)
    return Components(factor.shape[0], np.array([factor.shape[1]]), factor)


def _is_matrix(item: Any) -> bool:
    return (sparse.issparse(item) or isinstance(item, np.ndarray)) and item.ndim == 2


def _is_index_list(item: Any, n_columns: int) -> bool:
    """Whether this can only be indices. Integers, one a column, may be a mask or a factor."""
    if not isinstance(item, list | tuple | range | np.ndarray):
        return False
    item = np.asarray(item)
    if item.ndim != 1 or item.dtype.kind not in "iu":
        return False
    return len(item) != n_columns or np.array_equal(item, np.arange(n_columns))


def _listed(items: Any) -> list[Any]:
    if sparse.issparse(items) or not len(items):
        raise ValueError("Give a non-empty list with one entry a component.")
    return list(items)


def _matrix(name: str, matrix: Any) -> sparse.csc_array:
    """Copy a dense or sparse matrix, or a vector as one column, into checked sparse form."""
    if not sparse.issparse(matrix):
        check_unmasked(name, matrix)
        matrix = np.asarray(matrix)
    if matrix.ndim == 1:
        matrix = matrix.reshape((-1, 1))
    if matrix.ndim != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
        raise ValueError(
            f"{name} must be a non-empty real matrix, not {matrix.dtype} of shape {matrix.shape}."
        )
    matrix = sparse.csc_array(matrix, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        raise ValueError(f"{name} holds NaN or infinity. Remove or replace those values.")
    return matrix


def _root(name: str, covariance: Any) -> sparse.csc_array:
    """Factor a covariance on the rows where it is not zero."""
    matrix = _matrix(name, covariance)
    n_columns = matrix.shape[0]
    if matrix.shape[1] != n_columns:
        raise ValueError(
            f"{name} has shape {matrix.shape} and is not square. For a factor, use from_factors."
        )
    if not matrix.nnz:
        return sparse.csc_array((n_columns, 1))
    if abs(matrix - matrix.T).max() > ROUNDING * abs(matrix).max():
        raise ValueError(f"{name} is not symmetric. For a factor, use from_factors.")
    support = np.unique(matrix.indices)
    diagonal = matrix.diagonal()[support]
    if matrix.nnz == np.count_nonzero(diagonal):
        values, vectors = diagonal, sparse.identity(len(support), format="csc")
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
    root = sparse.csc_array(vectors[:, np.flatnonzero(kept)])
    scaled = root.data * np.repeat(np.sqrt(values[kept]), np.diff(root.indptr))
    return sparse.csc_array((scaled, support[root.indices], root.indptr), (n_columns, kept.sum()))
