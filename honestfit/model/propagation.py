"""How doubt about a row's true x becomes doubt about its y, through a straight or a bent curve."""

from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from honestfit.model.curve import Curve
from honestfit.model.mixture import Mixture

# Along a bent curve, the normal distribution of a true x is split into narrower ones (a Gaussian
# sum), over each of which the curve is nearly a parabola. They are near enough to leave no ripple.
NARROW, STEP = 0.5, 0.8  # their sd and their spacing, in sds of the whole
NODES = STEP * np.arange(-5, 6)[:, None, None, None]  # the two at the ends only give differences
LN_SHARES = log_softmax(-(NODES[1:-1] ** 2) / (2 * (1 - NARROW**2)))


class Expected(NamedTuple):
    """A mixture of normals for each row's y. The arrays broadcast to (components, points, rows)."""

    ln_shares: np.ndarray
    residual: np.ndarray  #: the measured y, less the component's mean
    variance: np.ndarray

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The residual from the whole mixture's mean, and its variance."""
        shares = np.exp(self.ln_shares)
        mean = (shares * self.residual).sum(axis=0)
        return mean, (shares * (self.variance + (self.residual - mean) ** 2)).sum(axis=0)


class Propagation:
    """Carries errors in the predictors ``noisy``, each counted in its ``unit``, through a curve."""

    def __init__(self, curve: Curve, noisy: np.ndarray, unit: np.ndarray) -> None:
        self._curve, self._noisy, self._unit = curve, noisy, unit
        self.cost = len(noisy) ** 2 if curve.straight else len(NODES)
        #: If the errors are correlated, how far y moves for each unit that x was mismeasured.
        self.tilt = np.zeros(1)
        if curve.data.xy_correlation is not None and curve.data.xerr is not None:
            shared, xerr = curve.data.xy_correlation * curve.yerr, curve.data.xerr[noisy[0]]
            self.tilt = np.divide(shared, xerr / unit[0], where=xerr > 0, out=np.zeros(curve.n))

    def expected(self, offsets: Mixture, coefficients: np.ndarray, misses: np.ndarray) -> Expected:
        """From ``offsets``, the true less the measured x, and the residuals at the measured x."""
        if self._curve.straight:
            return self._straight(offsets, coefficients, misses)
        return self._bent(offsets, coefficients)

    def _straight(self, offsets: Mixture, coefficients: np.ndarray, misses: np.ndarray) -> Expected:
        """Exact, since a linear function of a normal variable is normal."""
        centre = self._curve.centre[:, None]
        steps = np.eye(len(centre))[:, self._noisy] * self._unit
        heights = self._curve.standard(coefficients, np.hstack([centre, centre + steps])).T
        slopes = (heights[1:] - heights[0])[:, None, :, None] - self.tilt
        residual = misses - (slopes * offsets.means).sum(axis=0)
        variance = (slopes * slopes[:, None] * offsets.covariances).sum(axis=(0, 1))
        return Expected(offsets.ln_shares, residual, variance)

    def _bent(self, offsets: Mixture, coefficients: np.ndarray) -> Expected:
        """For one predictor. Each narrow normal gives y the mean and variance of its parabola."""
        curve = self._curve
        nodes = offsets.means[0] + NODES * np.sqrt(offsets.covariances[0, 0])
        x = curve.data.x[0] + self._unit[0] * np.moveaxis(nodes, 2, 0)  # one row for each curve
        heights = curve.standard(coefficients, x.reshape(1, len(x), -1)).reshape(x.shape)
        heights = np.moveaxis(heights, 0, 2) - self.tilt * nodes
        slope = (heights[2:] - heights[:-2]) * (NARROW / STEP / 2)
        bend = (heights[2:] - 2 * heights[1:-1] + heights[:-2]) * (NARROW / STEP) ** 2
        ln_shares = offsets.ln_shares + LN_SHARES
        residual = curve.observed - heights[1:-1] - bend / 2
        variance = slope**2 + bend**2 / 2
        # A node where the curve is undefined, such as the root of a negative x, has no share.
        if (undefined := ~np.isfinite(variance)).any():
            ln_shares = np.where(undefined, -np.inf, ln_shares)
            residual[undefined], variance[undefined] = 0, 1
        parts = (ln_shares, residual, variance)
        return Expected(*(part.reshape(-1, *part.shape[2:]) for part in parts))
