"""Chebyshev series, which describe a smooth function by its values at a few nodes."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from honestfit.engines.solvers.base import batches

CHUNK = 4096  # rows at a time


def order(span: float, d: float) -> int:
    """How many polynomials give the kernel to about 1e-11 over this span of x."""
    return 8 * int((3.5 * span / d + 23) / 8)


@cache
def series(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Chebyshev nodes, and the matrix from values there to the coefficients of a series."""
    nodes = chebyshev.chebpts1(size)
    to_series = chebyshev.chebvander(nodes, size - 1).T * 2 / size
    to_series[0] /= 2
    return nodes, to_series


def interpolation(x: np.ndarray, d: float) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Nodes, and a function that takes wiggles from there to ``x``, along their first axis."""
    half = np.ptp(x) / 2
    size = order(2 * half, d)
    if size >= len(x) or half == 0:
        nodes, where = np.unique(x, return_inverse=True)
        return nodes, lambda values: values[where]
    (nodes, to_series), middle = series(size), x.min() + half

    def to_x(values: np.ndarray) -> np.ndarray:
        terms, result = to_series @ values, np.empty((len(x), values.shape[1]))
        for rows in batches(len(x), 1, CHUNK):
            result[rows] = chebyshev.chebvander((x[rows] - middle) / half, size - 1) @ terms
        return result

    return middle + half * nodes, to_x


class Knots:
    """Chebyshev nodes in ln(sigma² + the least stated variance), along which C changes smoothly."""

    def __init__(self, stated: np.ndarray, largest: float) -> None:
        self._least = max(stated.min(), 1e-30)
        self._half = np.log1p(largest**2 / self._least) / 2
        # C is singular no nearer than π to this axis, which sets how fast the series converges.
        rate = np.arcsinh(np.pi / self._half)
        self.count = int(np.log(20 * len(stated)) / rate) + 1  # a summary moves by 0.001 sd
        nodes, self._to_series = series(self.count)
        self.sigma = np.sqrt(self._least * np.expm1((nodes + 1) * self._half))

    def interpolate(
        self, root: np.ndarray, ln_det: np.ndarray, sigma: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The results of ``marginalise``, from the knots to ``sigma``. Pivots go as logarithms."""
        position = np.log1p(sigma**2 / self._least) / self._half - 1
        weights = chebyshev.chebvander(position, self.count - 1) @ self._to_series

        def at_sigma(values: np.ndarray) -> np.ndarray:
            rest = values.shape[:-1]
            return (weights @ values.reshape(*rest, self.count, -1)).reshape(*rest, -1)

        pivots = np.abs(root.diagonal().T)[:, None]
        root = at_sigma(root / pivots)
        root *= np.exp(at_sigma(np.log(pivots)))
        return root, at_sigma(np.where(np.isinf(ln_det), np.nan, ln_det))
