"""Drift plus independent noise, at a cost that is linear in the rows.

Rows at one time are pooled, and the rest is the banded algebra of a Markov process.
"""

import numpy as np

from honestfit.data import Points
from honestfit.engines.solvers.banded import Pair, Process, Single
from honestfit.engines.solvers.base import Solver, batches, take
from honestfit.model.drift import Drift
from honestfit.model.model import Model
from honestfit.model.noise import Shared
from honestfit.model.part import Values

DIGITS = 9  # times that agree to this many digits of their range are one time


class Markov(Solver):
    """C = D + the covariance of a ``Drift``, and of any ``Walk`` behind it."""

    def __init__(self, model: Model, columns: np.ndarray | None) -> None:
        super().__init__(model, columns)
        self._terms = [term for term in self.noise.shared if isinstance(term, Drift)]
        self.cost *= len(self._terms) ** 2  # for twice the unknowns, in twice the bands
        position = self._terms[0].position(self.noise.rows).round(DIGITS)
        self._times, self._time = np.unique(position, return_inverse=True)
        self._order = np.argsort(self._time, kind="stable")
        self._firsts = np.searchsorted(self._time[self._order], np.arange(len(self._times)))
        self._gaps = np.diff(self._times, prepend=-np.inf)
        self._in_order = np.array_equal(self._time, np.arange(self.n))

    def solve(self, values: Values, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = self.weights(values)
        pooled = self._pool(weights)
        means = columns
        if not self._in_order:
            means = self._pool(columns * weights[:, None]) / pooled[:, None]
        system = self._system(values, self._gaps, pooled)
        solved = system.unexplained(means)
        if not self._in_order:
            solved = columns + (solved - means)[..., self._time]
        solved *= weights[:, None]
        return solved, system.ln_det_ratio + self.ln_det_diagonal(values)

    def precision(self, values: Values) -> np.ndarray:
        weights = self.weights(values)
        system = self._system(values, self._gaps, self._pool(weights))
        return weights * (1 - weights * system.variance()[:, self._time])

    def departures(
        self,
        terms: list[Shared],
        values: Values,
        coefficients: np.ndarray,
        points: Points,
        rng: np.random.Generator,
    ) -> np.ndarray:
        both = np.concatenate([self._times, self._terms[0].position(points).round(DIGITS)])
        times, places = np.unique(both, return_inverse=True)
        old, new = np.split(places, [len(self._times)])
        drawn = np.empty((len(coefficients), len(new)))
        for some in batches(len(coefficients), len(times)):
            here = take(values, some)
            weights = self.weights(here)
            pooled, pull = np.zeros((2, len(weights), len(times)))
            pooled[:, old] = self._pool(weights)
            pull[:, old] = self._pool(weights * self.curve.residuals(coefficients[some]))
            system = self._system(here, np.diff(times, prepend=-np.inf), pooled)
            drawn[some] = system.draw(pull, rng)[:, new]
        return drawn

    def _system(self, values: Values, gaps: np.ndarray, weights: np.ndarray) -> Single | Pair:
        first, *others = (Process(t.variance(values), t.memory(values), gaps) for t in self._terms)
        return Pair(weights, first, *others) if others else Single(weights, first)

    def _pool(self, values: np.ndarray) -> np.ndarray:
        """Sum the rows at each time, in the order of the times."""
        if self._in_order:
            return values
        return np.add.reduceat(values[..., self._order], self._firsts, axis=-1)
