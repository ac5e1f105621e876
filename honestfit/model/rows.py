"""Row likelihoods: how one row's y lies about the curve, where that is not plainly normal."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import log_ndtr

from honestfit.algebra import ln_normal, ln_sum
from honestfit.model.curve import Curve, Located
from honestfit.model.part import Part, Values
from honestfit.model.propagation import Expected

if TYPE_CHECKING:
    from honestfit.model.outliers import Outliers
    from honestfit.model.population import Population


class Densities(NamedTuple):
    """Each row's ln density at each point, shape (points, rows)."""

    y: np.ndarray  #: of its y, given its x
    rest: np.ndarray | float = 0.0  #: at each point: of all the x, and any prior on the curve
    outlier: np.ndarray | None = None  #: the probability that the row is an outlier


class Likelihood(ABC):
    """Independent rows."""

    parts: Sequence[Part]
    discrete = False  #: whether ``densities`` are probabilities
    cost = 1  #: how many normal densities one row needs
    outliers: "Outliers | None" = None
    population: "Population | None" = None

    @abstractmethod
    def densities(self, curves: Located, values: Values, scatter: np.ndarray) -> Densities:
        """``scatter`` is the variance of the noise terms, less the stated errors."""


class Normal(Part):
    """A normal measurement error."""

    def __init__(self, curve: Curve) -> None:
        self.curve, data = curve, curve.data
        #: What is left of y's error once x's is known. An exact x says nothing of it.
        self.left = np.ones(1)
        if data.xy_correlation is not None and data.xerr is not None:
            rho = data.xy_correlation * data.xerr.any(axis=0)
            self.left = np.sqrt((1 - rho) * (1 + rho))
        self.variance = (self.left * curve.yerr) ** 2

    def ln_density(self, residual: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Of a measurement, if the true y is normal about the curve with this variance."""
        return ln_normal(residual, variance + self.variance)

    def sentences(self) -> list[str]:
        yerr = self.curve.given.yerr
        if yerr is None or not np.isnan(yerr).any():
            return []
        return ["A limit without a stated error was given the median error of the other rows."]


class Lopsided(Normal):
    """A split normal: two half-normals of different widths, which meet at the measured value."""

    title, color = "lopsided errors", "yerr"

    def __init__(self, curve: Curve) -> None:
        super().__init__(curve)
        data = curve.data
        assert data.lopsided is not None
        # The floor keeps the logarithm of a bar of no length finite.
        self._widths = lower, upper = np.maximum(self.left * data.lopsided / curve.scale, 1e-150)
        if data.limits is not None:  # a limit's error is the bar on the side that it rules out
            sides = [data.limits > 0, data.limits < 0]
            self.variance = np.select(sides, [upper**2, lower**2], self.variance)

    def ln_density(self, residual: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """Each half, blurred by the normal, is a skew normal."""
        halves = []
        for side, width in zip((1, -1), self._widths):  # the lower bar serves a truth below y
            total = variance + width**2
            inside = residual * (side * width / np.sqrt(np.maximum(variance * total, 1e-300)))
            halves.append(np.log(width) + ln_normal(residual, total) + log_ndtr(inside))
        return np.logaddexp(*halves) - np.log(self._widths.mean(axis=0))

    def sentences(self) -> list[str]:
        return [
            "Each row's likelihood is a split normal, which peaks at the measured y and has the "
            "stated lower and upper errors as its two widths.",
            *super().sentences(),
        ]


class Limits(Part):
    """Censoring: of some rows we know only that the measurement fell beyond y."""

    title = "limits"

    def __init__(self, sides: np.ndarray) -> None:
        self._rows, self._sides = np.flatnonzero(sides), sides[sides != 0]

    def censor(
        self,
        ln_density: np.ndarray,
        residual: np.ndarray,
        width: np.ndarray,
        ln_cdf: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        """Replace each limit's density by the probability beyond it, under a symmetric law."""
        residual, width = (
            np.broadcast_to(part, ln_density.shape)[..., self._rows] for part in (residual, width)
        )
        ln_density[..., self._rows] = ln_cdf(self._sides * residual / width)

    def check(self, curve: Curve) -> None:
        """Refuse a table in which flat priors let a coefficient, or the noise, run off for ever."""
        if not curve.linear:
            return
        measured = curve.data.measured
        best = curve.least_squares(np.where(measured, 1, np.inf))
        terms = curve.tangent(best, curve.data.x)[:, measured]
        if not curve.priors and np.linalg.matrix_rank(terms, 1e-9) < curve.k:
            raise ValueError(
                "The rows that are not limits do not vary enough in x to measure every "
                "coefficient, and a limit bounds one from one side only. Drop a predictor whose "
                "effect only the limits show, or give its coefficient a prior with priors=."
            )
        residuals = curve.residuals(best[None])[0]
        exact = curve.data.yerr is None and np.abs(residuals[measured]).max() < 1e-13
        if exact and (self._sides * residuals[self._rows] > -1e-13).all():
            raise ValueError(
                "The rows that are not limits lie exactly on the curve, so there is no scatter to "
                "learn the noise from. If you know the errors, pass them as yerr=."
            )

    def sentences(self) -> list[str]:
        counts = {"upper": (self._sides > 0).sum(), "lower": (self._sides < 0).sum()}
        listed = " and ".join(
            f"{count:,} {side} limit{'s' if count > 1 else ''}"
            for side, count in counts.items()
            if count
        )
        return [
            f"The rows include {listed}. A limit enters the likelihood as the probability of a "
            "measurement beyond it."
        ]


class Rows(Likelihood):
    """A measurement error, wrapped by any of errors in x, limits and outliers, in that order."""

    def __init__(
        self,
        error: Normal,
        limits: Limits | None,
        population: "Population | None",
        outliers: "Outliers | None",
    ) -> None:
        self.error, self.limits, self.population = error, limits, population
        self.outliers = outliers
        self.parts = [part for part in (limits, error, population, outliers) if part]
        self.cost = population.cost if population else 1
        if limits:
            limits.check(error.curve)

    def densities(self, curves: Located, values: Values, scatter: np.ndarray) -> Densities:
        curve = self.error.curve
        misses = curve.misses(curves)
        # The true y is a mixture of normals, along the first axis. With an exact x there is one.
        expected, ln_x = Expected(np.zeros(1), misses[None], np.zeros(1)), np.zeros(len(misses))
        if self.population:
            expected, ln_x = self.population.expected(curves.coefficients, values, misses)
        ln_shares, residual, variance = expected
        variance = variance + scatter

        ln_y = self.error.ln_density(residual, variance)
        if self.limits:
            self.limits.censor(ln_y, residual, np.sqrt(variance + self.error.variance), log_ndtr)
        ln_y = ln_sum(ln_y + ln_shares) if len(ln_y) > 1 else ln_y[0]
        if not self.outliers:
            return Densities(ln_y, ln_x)

        # An outlier is displaced from the mean of that mixture, in proportion to its sd.
        mean, spread = expected.moments()
        sd = np.sqrt(spread + scatter + self.error.variance)
        mixed, chance = self.outliers.mix(ln_y, mean, sd, values)
        return Densities(mixed, ln_x + self.outliers.ln_reach(misses), chance)
