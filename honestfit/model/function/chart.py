"""Coordinates in which to sample the parameters of the user's function, and their prior."""

import numpy as np

from honestfit.algebra import EPSILON, back_substitute
from honestfit.model.curve import Located
from honestfit.model.function.survey import Survey

STRAIGHT = 3  # sds, beyond which a non-linear parameter grows exponentially with its coordinate
FARTHEST = 1e4  # sds. Jeffreys' prior is improper for a frequency, so it has to stop somewhere.


class ProjectingChart:
    """First the linear parameters, counted in their errors from their best fit given the others.

    That straightens the banana which an amplitude makes with a rate. Then those others, whitened.
    A coefficient is a parameter over its reach.
    """

    def __init__(self, survey: Survey, origin: float, scale: float) -> None:
        self._survey, self._shape, self._origin, self._scale = survey, survey.shape, origin, scale
        linear, has_prior = survey.shape.linear, survey.has_prior
        # Those with a prior go last, so that the others' part of a factorisation stands alone.
        plain = np.flatnonzero(linear & ~has_prior)
        self._linear = np.concatenate([plain, np.flatnonzero(linear & has_prior)])
        self._plain, self._others = len(plain), ~linear
        self._root = np.linalg.qr(survey.root[:, self._others], mode="r")
        starts = np.vstack([survey.centre, survey.rivals])
        self._limit = np.maximum(FARTHEST * survey.sd, 2 * abs(starts - survey.centre).max(axis=0))
        self.starts = self.coordinates(starts / self._shape.reach)

    def locate(self, z: np.ndarray, stretch: np.ndarray) -> Located:
        survey, shape, count = self._survey, self._shape, len(self._linear)
        # A stretch would move a rival optimum about, and smear it into a sheet.
        stretched = count if len(self.starts) > 1 else shape.k
        z = z * stretch[:, None] ** (np.arange(shape.k) < stretched)
        points, curved = np.tile(survey.centre, (len(z), 1)), z[:, count:] / STRAIGHT
        with np.errstate(all="ignore"):
            points[:, self._others] += STRAIGHT * np.sinh(curved) @ self._root
            near = (np.abs(points - survey.centre) < self._limit).all(axis=1)
            points[~near] = survey.centre  # f may be slow out there

            offset, terms, basis, root = self._project(points)
            amplitudes = back_substitute(root[:, :-1], root[:, -1] + z[:, :count].T)
            points[:, self._linear] = amplitudes.T * shape.reach[self._linear]
            means = offset + np.einsum("lp,lpr->pr", amplitudes, terms)

            ln_prior = np.log(np.cosh(curved)).sum(axis=1) + stretched * np.log(stretch)  # Jacobian
            # Its factor for a linear parameter cancels with Jeffreys' prior, where that is used.
            ln_prior -= np.log(root.diagonal()[:, self._plain :]).sum(axis=1)
            sizes = np.abs(amplitudes * np.linalg.norm(root[:, :-1], axis=0)).sum(axis=0)
            ln_prior += self._ln_volume(points, means, basis[: self._plain], sizes)

        allowed = shape.inside(points).all(axis=1) & near & np.isfinite(ln_prior)
        if survey.symmetries:
            allowed &= survey.symmetries.is_nearest(points, survey.centre, survey.root)
        means[~allowed] = self._origin  # a solver may mix the points, and would spread a NaN
        means -= self._origin
        means /= self._scale
        return Located(points / shape.reach, np.where(allowed, ln_prior, -np.inf), means)

    def coordinates(self, coefficients: np.ndarray) -> np.ndarray:
        points = coefficients * self._shape.reach
        with np.errstate(all="ignore"):
            root = self._project(points)[-1]
        offsets = np.einsum("ijp,pj->pi", root[:, :-1], coefficients[:, self._linear])
        white = np.linalg.solve(self._root.T, (points - self._survey.centre).T[self._others]).T
        curved = STRAIGHT * np.arcsinh(white / STRAIGHT)
        return np.nan_to_num(np.hstack([offsets - root[:, -1].T, curved]))

    def _project(self, points: np.ndarray) -> tuple[np.ndarray, ...]:
        """At each point: f with its linear parameters at 0, the terms that they multiply, and the
        factors Q and R of those terms, weighted. R has a last column for y."""
        survey, shape, linear, rows = self._survey, self._shape, self._linear, len(self._survey.y)
        points = np.where(shape.linear, 0, points)
        offset = shape.f(points) if shape.has_offset else np.zeros(1)
        terms = np.empty((len(linear), len(points), rows))
        for i, j in enumerate(linear):
            np.subtract(shape.f(points + shape.reach * (np.arange(shape.k) == j)), offset, terms[i])
        # The user's prior joins as one more row, so that a narrow one is not missed.
        columns = np.zeros((len(linear) + 1, len(points), rows + len(linear) - self._plain))
        np.multiply(terms, survey.weights, columns[:-1, :, :rows])
        np.multiply(survey.y - offset, survey.weights, columns[-1, :, :rows])
        for row, i in enumerate(range(self._plain, len(linear)), rows):
            miss, slope = (part[linear[i]] for part in survey.priors(survey.centre))
            columns[i, :, row] = slope * shape.reach[linear[i]]
            columns[-1, :, row] = slope * survey.centre[linear[i]] - miss
        root = np.zeros((len(linear), len(linear) + 1, len(points)))
        for i in range(len(linear)):
            root[: i + 1, i] = _orthonormalise(columns[i], columns[:i])
            root[i, -1] = np.vecdot(columns[i], columns[-1])
        return offset, terms, columns[:-1, :, :rows], root

    def _ln_volume(
        self, points: np.ndarray, means: np.ndarray, basis: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        """The non-linear parameters' factor in Jeffreys' prior, √det JᵀC⁻¹J.

        It is zero where a derivative is lost in the rounding of terms of these ``sizes``.
        """
        survey, shape, columns = self._survey, self._shape, list(basis)
        rounding = 30 * EPSILON * (sizes + np.linalg.norm(survey.y * survey.weights))
        ln_volume, steps = np.zeros(len(points)), shape.steps(points)
        for j in np.flatnonzero(self._others & ~survey.has_prior):
            change = shape.f(points + steps * (np.arange(shape.k) == j)) - means
            change *= survey.weights
            length = _orthonormalise(change, columns)[-1]
            ln_volume += np.log(length * (length > rounding) / np.abs(steps[:, j]))
            columns.append(change)
        return ln_volume


def _orthonormalise(column: np.ndarray, basis: np.ndarray | list[np.ndarray]) -> list[np.ndarray]:
    """A step of Gram and Schmidt's method at each point, in place. It returns a column of R."""
    shares = []
    for unit in basis:
        shares.append(np.vecdot(unit, column))
        column -= shares[-1][:, None] * unit
    length = np.sqrt(np.vecdot(column, column))
    column *= 1 / length[:, None]
    return [*shares, length]
