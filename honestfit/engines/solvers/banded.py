"""Markov processes seen through independent noise, whose posterior precision is banded.

A process has a tridiagonal prior precision Q, and the rows at each time have a total weight W. The
systems of many points are laid end to end, so that LAPACK solves them in one call.
"""

import numpy as np
from scipy.linalg import lapack


class Process:
    """At each time it is ``kept`` times its last value, plus a step of precision ``step``."""

    def __init__(self, variance: np.ndarray, memory: np.ndarray, gaps: np.ndarray) -> None:
        decay = np.expm1(gaps / -memory[:, None])
        self.kept, self.step = 1 + decay, -1 / (variance[:, None] * decay * (2 + decay))
        #: Q, for all the points together. ``off`` is zero between one point and the next.
        self.diagonal, self.off = self.step.flatten(), -(self.kept * self.step).ravel()[1:]
        self.diagonal[:-1] -= self.off * self.kept.ravel()[1:]

    def times(self, columns: np.ndarray) -> np.ndarray:
        """Q times ``columns``, shape (points, columns, times)."""
        kept = self.kept[:, None, 1:]
        steps = np.empty((columns.shape[1], *self.step.shape)).swapaxes(0, 1)  # as LAPACK wants
        steps[..., 0] = columns[..., 0]
        np.subtract(columns[..., 1:], kept * columns[..., :-1], out=steps[..., 1:])
        steps *= self.step[:, None]
        steps[..., :-1] -= kept * steps[..., 1:]
        return steps


class Single:
    """One process. Q + W is factorised as LDLᵀ."""

    def __init__(self, weights: np.ndarray, process: Process) -> None:
        self._process, self._shape = process, weights.shape
        self._diagonal = process.diagonal + weights.ravel()
        self._pivots, self._lower, _ = lapack.dpttrf(self._diagonal, process.off)
        #: ln det (Q + W) - ln det Q
        self.ln_det_ratio = np.log(self._pivots.reshape(self._shape) / process.step).sum(axis=1)

    def unexplained(self, means: np.ndarray) -> np.ndarray:
        """``means``, shape (points, columns, times), less the process's best fit to them."""
        # As (Q + W)⁻¹Q, it loses no digits whether the process is far above the noise or far below.
        stacked = self._process.times(means).swapaxes(0, 1)
        right = stacked.reshape(len(stacked), -1).T
        solved = lapack.dpttrs(self._pivots, self._lower, right, overwrite_b=True)[0]
        return solved.T.reshape(stacked.shape).swapaxes(0, 1)

    def variance(self) -> np.ndarray:
        """The posterior variance at each time, from the pivots of a sweep in each direction."""
        backward = lapack.dpttrf(self._diagonal[::-1], self._process.off[::-1])[0][::-1]
        return 1 / (self._pivots + backward - self._diagonal).reshape(self._shape)

    def draw(self, pull: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A posterior draw at each point, where ``pull`` is W times the residuals."""
        noise = np.sqrt(self._pivots) * rng.standard_normal(pull.size)
        noise[1:] += self._lower * noise[:-1]  # its covariance is Q + W
        return lapack.dpttrs(self._pivots, self._lower, pull.ravel() + noise)[0].reshape(pull.shape)


class Pair:
    """The sum of two processes, with the methods of ``Single``. Their values alternate."""

    def __init__(self, weights: np.ndarray, first: Process, second: Process) -> None:
        self._weights = weights
        self._diagonals = np.column_stack([first.diagonal, second.diagonal])
        self._diagonals += weights.reshape(-1, 1)
        self._offs = np.column_stack([first.off, second.off])
        self._root = _banded_root(self._diagonals, weights.ravel(), self._offs)
        pivots = (self._root[0, ::2] * self._root[0, 1::2]).reshape(weights.shape) ** 2
        self.ln_det_ratio = np.log(pivots / first.step / second.step).sum(axis=1)

    def unexplained(self, means: np.ndarray) -> np.ndarray:
        pull = (means * self._weights[:, None]).swapaxes(0, 1)
        right = pull.reshape(len(pull), -1).repeat(2, axis=1).T
        return means - self._sum(right).reshape(pull.shape).swapaxes(0, 1)

    def variance(self) -> np.ndarray:
        weights = self._weights.ravel()
        backward = _banded_root(self._diagonals[::-1], weights[::-1], self._offs[::-1])
        precision = _pivot_blocks(self._root) + _pivot_blocks(backward)[:, ::-1]
        # What the other times tell of this one. Its own weight goes in last, to spare the digits.
        first, second, both = precision - [*self._diagonals.T, weights] - weights
        from_others = (first * second - both**2) / (first + second - 2 * both)
        return 1 / (weights + from_others).reshape(self._weights.shape)

    def draw(self, pull: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        parts = self._root * rng.standard_normal(2 * pull.size)
        noise = parts[0] + np.roll(parts[1], 1) + np.roll(parts[2], 2)
        return self._sum((pull.repeat(2) + noise)[:, None]).reshape(pull.shape)

    def _sum(self, right: np.ndarray) -> np.ndarray:
        """Solve for both processes, and add them."""
        solved = lapack.dpbtrs(self._root, right, lower=True, overwrite_b=True)[0].T
        return solved[:, ::2] + solved[:, 1::2]


def _banded_root(diagonals: np.ndarray, weights: np.ndarray, offs: np.ndarray) -> np.ndarray:
    """The Cholesky factor of a pair's posterior precision, as its three lower bands."""
    bands = np.zeros((len(weights), 2, 3))
    bands[..., 0], bands[:, 0, 1], bands[:-1, :, 2] = diagonals, weights, offs
    return lapack.dpbtrf(bands.reshape(-1, 3).T, lower=True, overwrite_ab=True)[0]


def _pivot_blocks(root: np.ndarray) -> np.ndarray:
    """Each time's 2 by 2 pivot: its two diagonal entries, then the other."""
    first, second, both = root[0, ::2], root[0, 1::2], root[1, ::2]
    return np.array([first**2, second**2 + both**2, first * both])
