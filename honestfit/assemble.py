"""From a request to the parts of its model. No other module turns a keyword into a part."""

from honestfit.model import errors
from honestfit.model.counts import Counts, check_counts, with_room_for_logarithms
from honestfit.model.curve import Curve
from honestfit.model.drift import Drift, Walk
from honestfit.model.function import FunctionCurve, Signature
from honestfit.model.groups import Groups
from honestfit.model.model import Model
from honestfit.model.noise import Covariance, Noise, Scatter, Shared, Sizes, VaryingScatter
from honestfit.model.outliers import Outliers
from honestfit.model.pilot import Pilot
from honestfit.model.polynomial import Polynomial
from honestfit.model.population import Population
from honestfit.model.powerlaw import PowerLaw
from honestfit.model.rows import Limits, Lopsided, Normal, Rows
from honestfit.model.wiggle import Wiggle
from honestfit.request import Request


def line(request: Request) -> Curve:
    return Polynomial(request.data, request.curvature, request.fixed, request.priors)


def power_law(request: Request) -> Curve:
    data = with_room_for_logarithms(request.data) if request.counts else request.data
    return PowerLaw(data, request.curvature, request.fixed, request.priors)


def function(signature: Signature, request: Request) -> Curve:
    return FunctionCurve(request.data, signature, request.fixed, request.priors)


def assemble(request: Request) -> Model:
    """The model that was asked for, or a ``ValueError`` if the rows cannot support it."""
    if request.counts:
        check_counts(request.data)
    curve = request.curve(request)
    needed = _rows_needed(request, curve)
    _require_rows(request, needed)
    curve.standardise()
    if request.counts:
        counts = Counts(curve, request.data.y, bool(request.scatter))
        return Model(curve, Noise(curve), counts, counts.pilot, needed)

    pilot = Pilot(curve, bool(request.scatter), robust=request.outliers)
    if correction := errors.correct(pilot):
        curve = curve.corrected(correction)
        pilot = Pilot(curve, bool(request.scatter), robust=request.outliers)
    rows = _row_likelihood(request, pilot)
    noise = _noise(request, pilot, rows)
    return Model(curve, noise, rows, pilot, needed)


def _row_likelihood(request: Request, pilot: Pilot) -> Rows | None:
    """``None`` where the rows are plainly normal."""
    curve, data = pilot.curve, pilot.curve.data
    has_xerr = data.xerr is not None
    if not (has_xerr or request.outliers or data.limits is not None or data.lopsided is not None):
        return None
    limits = None if data.limits is None else Limits(data.limits)
    return Rows(
        Normal(curve) if data.lopsided is None else Lopsided(curve),
        limits,
        Population(pilot, request.population) if has_xerr else None,
        Outliers(pilot, limits) if request.outliers else None,
    )


def _noise(request: Request, pilot: Pilot, rows: Rows | None) -> Noise:
    curve, data = pilot.curve, pilot.curve.data
    sizes = Sizes(pilot, rows.outliers.scatter_limits if rows and rows.outliers else None)
    scatter: Scatter | None = None
    shared: list[Shared] = [] if data.ycov is None else [Covariance(curve)]
    if request.scatter:
        scatter = VaryingScatter(sizes) if request.scatter == "varying" else Scatter(sizes)
    if request.inadequacy:
        shared.append(Wiggle(sizes, None if request.inadequacy is True else request.inadequacy))
    if request.drift:
        shared.append(drift := Drift(sizes))
        if not request.inadequacy and drift.needs_a_walk():  # a wiggle would take up the slow part
            shared.append(Walk(sizes))
    if data.groups is not None:
        shared.append(Groups(sizes))
    return Noise(curve, scatter, shared)


def _rows_needed(request: Request, curve: Curve) -> int:
    """The fewest measured rows for which the posterior is proper."""
    k, stated = curve.k, request.data.yerr is not None
    if request.counts:
        return max(k, 1)
    if request.data.xerr is not None:
        return max(Population.rows_needed(request.data.xerr), k + 2)
    if request.outliers:
        return k + 2  # with fewer, any row could be the odd one out
    if not (request.scatter or request.inadequacy or request.drift):
        return max(k, 1)
    return k + 2 if stated else k + 1  # a flat prior on the scatter needs one more than 1/sigma


def _require_rows(request: Request, needed: int) -> None:
    if (rows := int(request.data.measured.sum())) < needed:
        kind = "complete rows" if request.data.limits is None else "rows that are not limits"
        raise ValueError(
            f"This model needs at least {needed} {kind}, and x and y have {rows}. Add rows, hold "
            "a coefficient with fixed=, or state the noise with yerr= and scatter=False."
        )
