"""The wiggle's covariance K, diagonalised once for each length d.

In the eigenvectors of K the covariance I + ratio·K is diagonal for every ratio of wiggle to
noise. Rows are first divided by their noise, and rotated on to Chebyshev polynomials of x: the
kernel is so smooth that a few hundred of those span it, which makes the cost linear in the rows.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.polynomial import chebyshev

from honestfit.algebra import qr_root
from honestfit.data import Points
from honestfit.engines.solvers.base import Solver, count
from honestfit.engines.solvers.series import CHUNK, Knots, interpolation, order, series
from honestfit.model.model import Model
from honestfit.model.noise import Shared
from honestfit.model.part import Values
from honestfit.model.wiggle import Wiggle, kernel

MAX_ORDER = 3000  # the largest matrix that a prediction diagonalises
MAX_KNOTS = 20  # more mean that some errors are next to nothing, and C nearly singular


class Smooth(Solver):
    """C = D + the covariance of a ``Wiggle``, on a grid whose axes are any sigma, d and m."""

    shares_work = True

    def __init__(self, model: Model, columns: np.ndarray | None) -> None:
        super().__init__(model, columns)
        (term,) = self.noise.shared
        assert isinstance(term, Wiggle)
        self._term, self._x = term, term.position(self.noise.rows)
        # Equal errors only scale D, so one spectrum serves every sigma.
        self._even = np.ptp(self.noise.stated) == 0
        self._spectra: dict[float, Spectrum] = {}
        self._last_modes: dict[tuple[Spectrum, float], tuple[np.ndarray, np.ndarray]] = {}
        self._last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def marginalise(self, values: Values) -> tuple[np.ndarray, np.ndarray]:
        """With unequal errors each sigma needs its own spectra, so a few are interpolated."""
        d, m = values["d"].ravel(), values["m"].ravel()
        sigma = values.get("sigma", np.zeros(1)).ravel()
        if self._even or len(sigma) == 1 or self._knots.count > MAX_KNOTS:
            return self._marginalise(sigma, d, m)
        if self._last is None or not np.array_equal(np.r_[d, m], self._last[0]):
            self._last = np.r_[d, m], *self._marginalise(self._knots.sigma, d, m)
        return self._knots.interpolate(*self._last[1:], sigma)

    def solve(self, values: Values, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        solved, ln_det = np.empty((count(values), *columns.shape[1:])), np.empty(count(values))
        weights = self.weights(values)
        for some, spectrum, d, ratio in self._batches(values):
            powers, modes = self._modes(spectrum, d)
            scaled, gain = columns[0] / spectrum.noise, 1 / (1 / ratio[:, None] + powers)
            solved[some] = (scaled - (scaled @ modes * gain[:, None]) @ modes.T) * spectrum.noise
            ln_det[some] = np.log1p(ratio[:, None] * powers).sum(axis=1)
        return solved * weights[:, None], ln_det + self.ln_det_diagonal(values)

    def precision(self, values: Values) -> np.ndarray:
        left = np.empty((count(values), self.n))
        for some, spectrum, d, ratio in self._batches(values):
            powers, modes = self._modes(spectrum, d)
            left[some] = 1 - 1 / (1 / ratio[:, None] + powers) @ modes.T**2
        return left * self.weights(values)

    def departures(
        self,
        terms: list[Shared],
        values: Values,
        coefficients: np.ndarray,
        points: Points,
        rng: np.random.Generator,
    ) -> np.ndarray:
        x = self._term.position(points)
        if min(len(x), order(np.ptp(x), self._term.shortest)) > MAX_ORDER:
            raise ValueError(
                f"x reaches too far beyond the data to predict more than {MAX_ORDER:,} points at "
                "once. Ask for fewer, or over a shorter range."
            )
        # Each draw's residuals, as a combination of the white columns.
        mixes = np.column_stack([-coefficients, np.ones(len(coefficients))]) @ self._pilot.T
        drawn = np.empty((len(mixes), len(x)))
        for some, spectrum, d, ratio in self._batches(values):
            scale = values["m"][some] / np.sqrt(ratio)
            drawn[some] = spectrum.wiggles(x, d, mixes[some], ratio, scale, rng)
        return drawn

    def _marginalise(
        self, sigmas: np.ndarray, d: np.ndarray, m: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        grams, ln_dets = [], []
        for sigma in sigmas:
            spectrum, level = self._spectrum(sigma), self._level(sigma)
            gram, ln_det = spectrum.gram(d, m**2 / level)
            grams.append(gram / level)
            ln_dets.append(ln_det + self.n * np.log(level))
        return self._root(np.concatenate(grams, axis=2), np.concatenate(ln_dets))

    @cached_property
    def _knots(self) -> Knots:
        assert self.noise.scatter is not None
        return Knots(self.noise.stated, np.exp(self.noise.scatter.sigma.high))

    def _level(self, sigma: np.ndarray) -> np.ndarray:
        """The factor by which D exceeds the variance of its spectrum's noise."""
        return self.noise.stated[0] + sigma**2 if self._even else np.ones_like(sigma)

    def _spectrum(self, sigma: float) -> "Spectrum":
        key = 0.0 if self._even else sigma
        if key not in self._spectra:
            if len(self._spectra) > 60:  # those of an earlier, coarser grid
                self._spectra.pop(next(iter(self._spectra)))
            noise = np.ones(self.n) if self._even else np.sqrt(self.noise.stated + sigma**2)
            self._spectra[key] = Spectrum(self._x, self._white, noise, self._term.shortest)
        return self._spectra[key]

    def _modes(self, spectrum: "Spectrum", d: float) -> tuple[np.ndarray, np.ndarray]:
        """Only the last are kept, since they are large."""
        if (spectrum, d) not in self._last_modes:
            self._last_modes = {(spectrum, d): spectrum.modes(d)}
        return self._last_modes[spectrum, d]

    def _batches(
        self, values: Values
    ) -> Iterator[tuple[np.ndarray, "Spectrum", float, np.ndarray]]:
        """Split points by the eigenvectors that they need: their places, spectrum, d and ratios."""
        sigma = values.get("sigma", np.zeros(count(values)))
        ratio = values["m"] ** 2 / self._level(sigma)
        keys, which = np.unique(sigma * (not self._even) + 1j * values["d"], return_inverse=True)
        for i, key in enumerate(keys):
            some = np.flatnonzero(which == i)
            yield some, self._spectrum(key.real), key.imag, ratio[some]


class Spectrum:
    """Columns along an x from -1 to 1, with independent noise of sd ``noise``, at any d."""

    def __init__(
        self, x: np.ndarray, columns: np.ndarray, noise: np.ndarray, shortest: float
    ) -> None:
        self.x, self.noise, self.columns = x, noise, columns / noise
        self._last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None
        size = min(order(2, shortest), len(x))
        if len(x) > order(2, 2):
            root = np.zeros((size + len(columns), 0))
            for start in range(0, len(x), CHUNK):
                rows = slice(start, start + CHUNK)
                terms = chebyshev.chebvander(x[rows], size - 1).T / noise[rows]
                root = qr_root(np.hstack([root, np.vstack([terms, self.columns[:, rows]])])).T
            self._series, self._rotated = root[:size, : len(x)].T, root[size:, : len(x)]

    def gram(self, d: np.ndarray, ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns' products under C⁻¹, and ln det C, at each d and each ratio in turn."""
        if self._last is None or not np.array_equal(d, self._last[0]):
            values, z = self._diagonalise(d)
            self._last = d, values, (z[:, :, None] * z[:, None]).reshape(len(d), -1, z.shape[-1])
        _, values, products = self._last
        variance, size = 1 + values[:, :, None] * ratio, len(self.columns)
        gram = (products @ (1 / variance)).swapaxes(0, 1).reshape(size, size, -1)
        return gram, np.log(variance).sum(axis=1).ravel() + 2 * np.log(self.noise).sum()

    def modes(self, d: float) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues of K over the noise, and orthogonal columns Φ such that it is ΦΦᵀ."""
        nodes, to_x = interpolation(self.x, d)
        powers, shapes = _eigh(kernel(nodes, nodes, d))
        modes = to_x((shapes * powers**0.5)[:, powers > 1e-15 * powers[-1]])  # the rest is rounding
        modes /= self.noise[:, None]
        values, vectors = _eigh(modes.T @ modes)
        return values, modes @ vectors

    def wiggles(
        self,
        x: np.ndarray,
        d: float,
        mixes: np.ndarray,
        ratio: np.ndarray,
        scale: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Draw the wiggle at ``x``, where the residuals are each row of ``mixes`` @ the columns.

        By Matheron's rule, each is a draw from the prior, corrected by how far it missed the rows.
        """
        nodes, to_rows, columns = self._reduce(self._size(d))
        targets, to_x = interpolation(x, d)
        values, vectors = _eigh(to_rows @ kernel(nodes, nodes, d) @ to_rows.T)
        both = np.concatenate([nodes, targets])
        powers, shapes = _eigh(kernel(both, both, d))
        prior = rng.standard_normal((len(ratio), len(both))) @ (shapes * powers**0.5).T
        prior *= (scale * ratio**0.5)[:, None]
        miss = mixes @ columns[:, : len(to_rows)] - prior[:, : len(nodes)] @ to_rows.T
        miss -= scale[:, None] * rng.standard_normal(miss.shape)
        gain = ratio[:, None] / (1 + ratio[:, None] * values)
        correction = (miss @ vectors * gain) @ (vectors.T @ to_rows @ kernel(nodes, targets, d))
        return to_x((prior[:, len(nodes) :] + correction).T).T

    def _size(self, d: float) -> int:
        return min(order(2, min(d, 2)), len(self.x))

    def _reduce(self, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Nodes, the matrix from a wiggle there to the first rows of the columns, and those."""
        if size == len(self.x):
            return self.x, np.diag(1 / self.noise), self.columns
        nodes, to_series = series(size)
        return nodes, self._series[:size, :size] @ to_series, self._rotated

    def _diagonalise(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """At each length, the eigenvalues, and the columns in their eigenvectors."""
        all_values, all_rotated = [], []
        for size, batch in groupby(lengths.tolist(), self._size):
            d = np.array(list(batch))[:, None, None]
            nodes, to_rows, columns = self._reduce(size)
            values, rotated = np.zeros((len(d), columns.shape[1])), np.array([columns] * len(d))
            values[:, :size], vectors = _eigh(to_rows @ kernel(nodes, nodes, d) @ to_rows.T)
            rotated[..., :size] = columns[:, :size] @ vectors
            all_values.append(values)
            all_rotated.append(rotated)
        return np.concatenate(all_values), np.concatenate(all_rotated)


def _eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values, 0), vectors
