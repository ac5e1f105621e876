"""The user's function as a curve, with Jeffreys' prior on its parameters."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from honestfit.algebra import EPSILON
from honestfit.data import Data
from honestfit.messages import PYMC, Finding
from honestfit.model.curve import Curve
from honestfit.model.function.calling import Function
from honestfit.model.function.chart import ProjectingChart
from honestfit.model.function.optimum import Misfit
from honestfit.model.function.search import search
from honestfit.model.function.shape import Shape
from honestfit.model.function.signature import Signature
from honestfit.model.function.survey import FAINT, Survey
from honestfit.model.part import Estimate, Fitted
from honestfit.model.pilot import Pilot

MAX_PARAMETERS = 20
MAX_WORK = 1_000_000  # rows times the square of the free parameters: about a minute
SUBSETS = 60  # of a few rows each, to look for the curve among outliers
LEVEL = 0.05  # of a test on the likelihood, to match a 95% interval


class FunctionCurve(Curve):
    """y = f(x, p1, p2, ...). A standardised coefficient is a parameter over its reach."""

    citations = ("Jeffreys 1946, Proc. R. Soc. A 186, 453",)
    _shape: Shape
    _optima: np.ndarray  # of the unweighted fit, best first
    _survey: Survey  # made with the chart

    def __init__(
        self,
        given: Data,
        signature: Signature,
        fixed: Mapping[str, float] | None,
        priors: Mapping[str, Any] | None,
    ) -> None:
        super().__init__(given, signature.names, fixed, priors)
        self.quantities, self.slopes, self._signature = self.names, self.free, signature
        self._start = np.array([signature.start[name] for name in self.free], float)
        self._bounds = np.reshape([self._range(name) for name in self.free], (self.k, 2)).T
        self._start = self._start.clip(*self._bounds)
        self._is_standard = False
        if self.k > MAX_PARAMETERS or self.n * self.k**2 > MAX_WORK:
            raise ValueError(
                f"fit_curve takes at most {MAX_PARAMETERS} free parameters, and {MAX_WORK:,} rows "
                f"divided by the square of their number. This fit has {self.k} and {self.n:,}. Fit "
                f"averages of neighbouring rows, or hold some with fixed=; {PYMC}."
            )
        if not self.k:
            raise ValueError("fixed holds every parameter of f. Leave at least one free.")

    def standardise(self) -> None:
        y = self.data.y
        self.origin, self.scale = float(y.mean()), float(np.ptp(y) or np.abs(y).max() or 1.0)
        if not self._is_standard:  # a correction to the errors leaves x and y as they were
            f = Function(self._signature, self.fixed, self._start, self.data)
            shape = Shape(f, self._bounds, self._start, self.scale)
            self._shape, self._optima = search(shape, self.data)
            self._check_separable()
            self._is_standard = True
        residuals = self.residuals(self._optima[:1] / self._shape.reach)
        self.spread = float(np.sqrt(np.mean(residuals**2)))
        self.rounding = 1e-12 + 10 * EPSILON * np.abs(y).max() / self.scale

    def standard(self, coefficients: np.ndarray, x: np.ndarray) -> np.ndarray:
        return (self._shape.f(coefficients * self._shape.reach, x) - self.origin) / self.scale

    def tangent(self, coefficients: np.ndarray, x: np.ndarray) -> np.ndarray:
        reach = self._shape.reach
        return self._shape.tangent(coefficients * reach, x) * reach[:, None] / self.scale

    def least_squares(self, sd: np.ndarray, y: np.ndarray | None = None) -> np.ndarray:
        if y is None and np.ptp(np.minimum(sd, 1e300)) == 0:
            return self._optima[0] / self._shape.reach
        y = self.data.y if y is None else self.origin + self.scale * y
        return Misfit(self._shape, y, 1 / (self.scale * sd)).best(self._starts) / self._shape.reach

    def elemental_fits(self) -> np.ndarray:
        """Through twice k rows, since so few as k seldom pin a curve down."""
        rng, rows = np.random.default_rng(0), np.flatnonzero(self.data.measured)
        rows = rows[np.lexsort([*self.data.x[:, rows], self.data.y[rows]])]
        count = min(SUBSETS, 4 + MAX_WORK // (self.n * self.k))
        size = min(2 * self.k, len(rows) - 1)
        weights = np.zeros((count, self.n))
        for own in weights:
            own[rng.choice(rows, size, replace=False)] = 1 / self.scale
        starts = np.resize([self._start, self._optima[0]], (count, self.k))
        return Misfit(self._shape, self.data.y, weights).descend(starts, 10)[0] / self._shape.reach

    def robust_fits(self) -> np.ndarray:
        """By least trimmed squares: each fit is repeated on the half of the rows nearest to it."""
        fits, reach = self.elemental_fits(), self._shape.reach
        half = (self.data.measured.sum() + self.k + 1) // 2
        for keep in (20, 10, 10, 5):
            misses = np.where(self.data.measured, np.abs(self.residuals(fits)), np.inf)
            nearest = misses.argsort(axis=1).argsort(axis=1) < half
            misfit = Misfit(self._shape, self.data.y, nearest / self.scale)
            fits, chi2 = misfit.descend(fits * reach, steps=5)
            fits = fits[np.argsort(chi2)[:keep]] / reach
        return fits

    def chart(self, pilot: Pilot) -> ProjectingChart:
        starts = np.vstack([self._starts, pilot.coefficients * self._shape.reach])
        self._survey = Survey(self._shape, pilot, [self.priors.get(n) for n in self.free], starts)
        return ProjectingChart(self._survey, self.origin, self.scale)

    def in_user_units(self, coefficients: np.ndarray) -> np.ndarray:
        free = iter((coefficients * self._shape.reach).T)
        held = {name: np.full(len(coefficients), value) for name, value in self.fixed.items()}
        return np.array([held[name] if name in held else next(free) for name in self.names])

    def present(self, estimates: dict[str, Estimate]) -> dict[str, Estimate]:
        """A parameter that the data do not bound gets no ±.

        Nor does an amplitude with even a faint way to infinity, since its moments diverge there.
        """
        survey = self._survey
        least = np.where(self._shape.linear, survey.rise(FAINT), survey.rise(LEVEL))
        blank = np.compress(((survey.far_rises < least) & np.isinf(self._bounds)).any(0), self.free)
        return {
            name: estimate._replace(mean=np.nan, sd=np.nan) if name in blank else estimate
            for name, estimate in estimates.items()
        }

    def equation(self, centres: list[str]) -> tuple[str, list[str]]:
        return f"f({', '.join(['%s'] * len(self.data.names))})", list(self.data.names)

    def meanings(self) -> dict[str, str]:
        return dict.fromkeys(self.names, "parameter of f")

    @property
    def caution(self) -> str:  # type: ignore[override]
        survey = self._survey
        if len(survey.optima) == 1 and survey.far_rises.min() > survey.rise(FAINT):
            return ""
        return "The posterior is not close to normal: quote the median and the interval, not ± sd."

    def sentences(self) -> list[str]:
        signature, said = self._signature, []
        if signature.title.isidentifier() and signature.title != "f":
            said.append(f"Here f is the function {signature.title}.")
        if plain := [name for name in self.free if name not in self.priors]:
            said.append(
                f"The prior on {', '.join(plain)} is Jeffreys', proportional to the square root of "
                "det JᵀWJ, with the derivatives of f in J and a first fit's weights in W."
            )
        for name, (low, high) in signature.bounds.items():
            said.append(f"We bounded {name} between {low:g} and {high:g}.")
        if self._survey.symmetries:
            said.append(
                "Of parameters that give the same curve, we report those nearest our start."
            )
        return said + super().sentences()

    def findings(self, fitted: Fitted) -> Iterator[Finding]:
        ends, survey = list(self._open_ends()), self._survey
        for name, side, bound in ends:
            if np.isfinite(bound):
                yield Finding(
                    f"The data allow {name} to be at its bound of {bound:g}, by a likelihood-ratio "
                    f"test, so the {side} end of its interval rests on that bound. Quote a limit."
                )
        unbounded = [f"{side} limit on {name}" for name, side, bound in ends if np.isinf(bound)]
        if unbounded:
            yield Finding(
                f"The data set no {', and no '.join(unbounded)}: by a likelihood-ratio test, the "
                "curve fits well enough however far that goes, and that end of the interval comes "
                "from the prior. Add rows where the curve depends on it, give priors=, or quote "
                "only the other end."
            )
        elif len(survey.optima) > 1 and survey.rises[1] < survey.rise(LEVEL):
            best, rival = survey.optima[:2]
            j = np.argmax(np.abs(rival - best) / survey.sd)
            yield Finding(
                f"A rival optimum, with {self.free[j]} = {rival[j]:.4g} in place of {best[j]:.4g}, "
                f"is worse by only {survey.rises[1]:.2g} in χ². The draws come from both, and "
                "there may be more. Rule one out with bounds= if you can, or report each."
            )

    @property
    def _starts(self) -> np.ndarray:
        return np.vstack([self._start, self._optima])

    def _open_ends(self) -> Iterator[tuple[str, str, float]]:
        """Each parameter and side that the likelihood leaves open, and the bound there."""
        for side, j in np.argwhere(self._survey.far_rises < self._survey.rise(LEVEL)):
            yield self.free[j], ("lower", "upper")[side], self._bounds[side, j]

    def _range(self, name: str) -> tuple[float, float]:
        """The bounds of a parameter, within the support of any prior."""
        low, high = self._signature.bounds.get(name, (-np.inf, np.inf))
        if not low <= self._signature.start[name] <= high:
            raise ValueError(f"The start for {name} is outside its bounds, {low:g} to {high:g}.")
        least, most = self.priors[name].support() if name in self.priors else (low, high)
        if least >= high or most <= low:
            raise ValueError(f"The prior on {name} lies wholly outside its bounds.")
        return max(low, least), min(high, most)

    def _check_separable(self) -> None:
        """Refuse parameters whose effects on f are alike wherever they are."""
        shape, plain = self._shape, np.array([name not in self.priors for name in self.free])
        tangles = []
        for point in (*shape.nearby(shape.point, 1), *shape.nearby(self._start, 2)):
            tangent = np.nan_to_num(shape.tangent(point))[plain]
            tangent /= np.abs(tangent).max(axis=1, keepdims=True) + 1e-300
            directions, sizes, _ = np.linalg.svd(tangent, full_matrices=False)
            if not (lost := sizes <= 1e-8 * sizes.max(initial=0)).any():
                return
            tangles.append(np.abs(directions[:, lost]).max(axis=1) > 1e-3)
        *others, last = np.array(self.free)[plain][min(tangles, key=np.count_nonzero)]
        if not others:
            raise ValueError(
                f"f does not change smoothly with {last} at these x, so it cannot be measured. "
                "Start it where it matters, or hold it with fixed=."
            )
        raise ValueError(
            f"The data cannot separate {', '.join(others)} and {last}: a change in one does to f "
            "what the others can undo. Combine them into one, or hold one with fixed= or priors=."
        )
