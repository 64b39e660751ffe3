"""A log evidence that knows what it can be compared with."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np


class LogEvidence(float):
    """The natural log of a fit's evidence over that of no source at all.

    It is a float, except that subtracting or ordering two of them is refused unless both describe
    the same whitened data under the same kind of model. ``float(value)`` drops that guard.

    Attributes
    ----------
    model : str
        ``"auto"``, where the components are integrated over, or ``"gamma-map"``, where they are
        held at their best values.
    fingerprint : tuple of float
        A few numbers that identify the whitened data.
    """

    model: str
    fingerprint: tuple[float, ...]

    def __new__(cls, value: float, model: str, fingerprint: Sequence[float]) -> LogEvidence:
        evidence = super().__new__(cls, value)
        evidence.model, evidence.fingerprint = model, tuple(map(float, fingerprint))
        return evidence

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (float(self), self.model, self.fingerprint)

    def __sub__(self, other: float) -> float:
        return float(self) - self._comparable(other)

    def __lt__(self, other: float) -> bool:
        return float(self) < self._comparable(other)

    def __le__(self, other: float) -> bool:
        return float(self) <= self._comparable(other)

    def __gt__(self, other: float) -> bool:
        return float(self) > self._comparable(other)

    def __ge__(self, other: float) -> bool:
        return float(self) >= self._comparable(other)

    def _comparable(self, other: float) -> float:
        if not isinstance(other, LogEvidence):
            return other
        if self.model != other.model:
            raise ValueError(
                "These evidences are not comparable: one fit has hyperprior='auto' and the other "
                "does not. Fit both with the same hyperprior."
            )
        if not np.allclose(self.fingerprint, other.fingerprint, rtol=1e-6, atol=0):
            raise ValueError(
                "These evidences are not comparable: the fits differ in their data, window, "
                "channels, forward model or noise. Fit again, changing only `components`."
            )
        return float(other)
