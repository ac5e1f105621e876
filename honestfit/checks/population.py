"""A wrong shape for the population of the true x, where x has errors."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from honestfit.assemble import assemble
from honestfit.checks.residuals import LEVEL, Residuals
from honestfit.messages import Finding, Remedy
from honestfit.model.curve import Located

MIXTURE = Remedy({"population": 3})
SHIFT = 0.4  # standard errors of bias, which take a 95% interval's coverage down to 93%


def skewed_population(r: Residuals) -> Iterator[Finding]:
    """One normal serves for any true x if their errors are equal and no y is a limit."""
    posterior, request, xerr = r.posterior, r.request, r.curve.data.xerr
    if xerr is None or request.population > 1:
        return
    if r.data.limits is None and not np.ptp(xerr, axis=1).any():
        return
    try:
        rows = posterior.model.rows, assemble(request.changed(MIXTURE)).rows
    except ValueError:  # too few rows for a mixture, or too many
        return
    best, values = posterior.typical
    steps = r.first.inverse.T  # of one standard error each, in directions that are independent
    curves = Located(best + np.vstack([0 * best, steps, -steps]), np.zeros(1))
    values = {name: np.resize(v, len(curves.coefficients)) for name, v in values.items()}
    scatter = posterior.model.noise.unknown(values, r.curve.data.x)
    one, three = (part.densities(curves, values, scatter) for part in rows if part)
    ahead, behind = np.split((three.y - one.y).sum(axis=1)[1:], 2)
    shift = np.linalg.norm(ahead - behind) / 2  # by one step of Newton's method
    gain = np.ravel(three.rest - one.rest)[0]
    if shift > SHIFT and special.chdtrc(6 * len(xerr), 2 * gain) < LEVEL:
        names = " and ".join(np.compress(xerr.any(axis=1), r.data.names))
        yield Finding(
            f"The true values of {names} are not normal (likelihood-ratio test), which matters "
            "with unequal errors or limits. Taking them as normal moves the curve by about "
            f"{shift:.1f} standard errors. Try {MIXTURE}.",
            MIXTURE,
        )
