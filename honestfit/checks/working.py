"""Any model's fit, recast as least squares on independent normal rows.

The curve is replaced by its tangent, and errors in x by the errors in y that they cause. A count
or a limit becomes a normal residual of the same quantile (Dunn and Smyth 1996). Noise that rows
share is whitened. All is standardised, but x.
"""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from honestfit.data import Points
from honestfit.engines import Posterior
from honestfit.engines.coefficients import left_out
from honestfit.model import robust
from honestfit.model.rows import Rows
from honestfit.request import Request

SUSPECT = 3  # robust sds from its neighbours, beyond which a row may not help to whiten them


class Working(NamedTuple):
    """The rows of a fit. An array with one entry serves them all."""

    x: np.ndarray
    residuals: np.ndarray
    stated: np.ndarray  #: the sd that the stated errors, or Poisson's law, account for
    sd: np.ndarray  #: with the scatter too, but without what rows share


def working(posterior: Posterior, request: Request) -> Working:
    """At the posterior's typical point."""
    rng = np.random.default_rng(0)  # a finding must not depend on the user's seed
    if request.counts:
        return _counts(posterior, request.data.y, rng)
    curve, data = posterior.curve, posterior.curve.data
    best, values = posterior.typical
    x, residuals, stated = data.x, curve.residuals(best[None])[0], curve.yerr
    scatter = np.sqrt(posterior.model.noise.unknown(values, x).ravel())
    if data.xerr is not None:
        rho = 0.0 if data.xy_correlation is None else data.xy_correlation
        from_x = curve.gradient(best, x) * data.xerr - rho * stated * (data.xerr > 0)
        stated = np.sqrt((from_x**2).sum(axis=0) + (1 - rho**2) * stated**2)
    sd = np.hypot(stated, scatter)
    if data.lopsided is not None:  # the lower bar is the one that reaches down to the curve
        bar = np.where(residuals > 0, *data.lopsided) / curve.scale
        residuals = residuals * sd / np.sqrt(np.maximum(sd**2 - curve.yerr**2 + bar**2, 1e-300))
    if data.limits is not None:
        residuals = np.where(
            data.measured, residuals, _beyond_limits(posterior, residuals, sd, rng)
        )
    if data.xerr is not None:
        # Move x to where its error is independent of the residual, or the two would trend.
        x = x + from_x * data.xerr / sd**2 * residuals
    return Working(x, residuals, stated, sd)


def surprises(posterior: Posterior, rows: Working) -> np.ndarray:
    """How many sds each row is from what the others predict, up to a common factor."""
    if not posterior.model.noise.shared:
        return np.abs(rows.residuals / rows.sd)
    best, values = posterior.typical
    columns = np.vstack([posterior.curve.tangent(best, rows.x), rows.residuals])
    solved = posterior.solver.solve(values, columns[None])[0][0]
    residuals, sd = left_out(columns, solved, posterior.solver.precision(values)[0])
    return np.nan_to_num(np.abs(residuals / sd))


def whitener(posterior: Posterior, rows: np.ndarray, surprise: np.ndarray) -> np.ndarray:
    """The matrix that makes these ``rows`` independent, and keeps each close to itself.

    That is the symmetric root of C⁻¹. It would smear an outlier over its neighbours, so a suspect
    row is left out of it, and is compared with what the others predict.
    """
    covariance = _covariance(posterior, rows)
    sd = np.sqrt(covariance.diagonal())
    correlation = covariance / sd / sd[:, None]
    odd = surprise > SUSPECT * robust.scale(surprise)
    values, vectors = np.linalg.eigh(correlation[~odd][:, ~odd])
    root = vectors / np.sqrt(values.clip(1e-15 * values[-1])) @ vectors.T
    known = root @ correlation[~odd][:, odd]
    left = np.sqrt((1 - (known**2).sum(axis=0)).clip(1e-15))
    matrix = np.zeros(correlation.shape)
    matrix[np.ix_(~odd, ~odd)] = root
    matrix[np.ix_(~odd, odd)] = -root @ known / left
    matrix[odd, odd] = 1 / left
    return matrix / sd[:, None]


def _covariance(posterior: Posterior, rows: np.ndarray) -> np.ndarray:
    curve, noise, values = posterior.curve, posterior.model.noise, posterior.typical[1]
    points = Points(*(None if part is None else part[..., rows] for part in noise.rows))  # type: ignore[arg-type]
    covariance = np.diag(np.broadcast_to(noise.diagonal(values).ravel(), curve.n)[rows])
    if curve.data.ycov is not None:
        covariance += curve.data.ycov[np.ix_(rows, rows)] / curve.scale / curve.scale
    for term in noise.shared:
        if term.symbol:
            covariance += term.covariance(values, points, points)[0]
    return covariance


def _beyond_limits(
    posterior: Posterior, residuals: np.ndarray, sd: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each limit, a draw of the residual that its measurement had."""
    curve, rows, (best, values) = posterior.curve, posterior.model.rows, posterior.typical
    assert isinstance(rows, Rows) and curve.data.limits is not None
    limit = residuals  # measured from the y to expect, which errors in x pull towards the middle
    if rows.population:
        limit, variance = rows.population.expected(best[None], values, residuals[None])[0].moments()
        scatter = posterior.model.noise.unknown(values, curve.data.x)
        sd = np.sqrt(variance + scatter + rows.error.variance)
    sides = curve.data.limits
    beyond = special.log_ndtr(sides * limit / sd) - rng.exponential(size=curve.n)
    return np.ravel(residuals - limit + sides * sd * special.ndtri_exp(beyond))


def _counts(posterior: Posterior, counts: np.ndarray, rng: np.random.Generator) -> Working:
    curve, (best, values) = posterior.curve, posterior.typical
    mean = curve.from_space(curve.at(best[None], curve.data.x)[0]).clip(1e-9)
    extra = max(float(values["sigma"].item()) if "sigma" in values else 0.0, 1e-5) ** 2
    law = stats.nbinom(1 / extra, 1 / (1 + extra * mean))
    share, chance = rng.uniform(size=curve.n), law.pmf(counts)
    below, above = law.cdf(counts - 1) + share * chance, law.sf(counts) + (1 - share) * chance
    z = special.ndtri(np.minimum(below, above).clip(1e-300)) * np.sign(above - below)
    # Far out, the tail's probability underflows. And a mean near zero must not outweigh the rest.
    z = np.where(np.abs(z) > 30, (counts - mean) / law.std(), z)
    mean = mean.clip(0.1)
    stated = np.sqrt(mean) * curve.stretch(mean) / curve.scale
    sd = stated * np.sqrt(1 + extra * mean)
    return Working(curve.data.x, z * sd, stated, sd)
