"""Error bars that follow the measured value are moved, and honest ones are left alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from honestfit import fit_line, fit_power_law


def simulate(rng, percentage, n=1000):
    """Rows about y = 3x², and each row's true fractional error."""
    x, fraction = rng.uniform(1, 3, n), rng.uniform(0.04, 0.14, n)
    y = 3 * x**2 * rng.normal(1, fraction)
    return x, y, fraction * (y if percentage else 3 * x**2), fraction


def convert(x, y, yerr, outliers=False):
    return fit_power_law(x, y, yerr=yerr, outliers=outliers, draws=1, seed=0).model.curve.data


@pytest.mark.parametrize("percentage", [False, True])
def test_the_prefactor_is_unbiased_and_its_error_is_right(percentage):
    rng, pulls = np.random.default_rng(0), []
    for _ in range(200):
        x, y, yerr, _ = simulate(rng, percentage)
        ln_a = fit_power_law(x, y, yerr=yerr, scatter=False, draws=1).summary().loc["ln centre"]
        pulls.append((ln_a["mean"] - np.log(3 * x**2).mean()) / ln_a["sd"])
    assert np.mean(pulls) == pytest.approx(0, abs=4 / 200**0.5)
    assert np.std(pulls) == pytest.approx(1, abs=4 / 400**0.5)


@pytest.mark.parametrize("percentage", [False, True])
@pytest.mark.parametrize("factor", [1, 1e-6, 100, 1e6])
def test_the_true_fractions_are_recovered_despite_a_mistyped_row(percentage, factor):
    x, y, yerr, fraction = simulate(np.random.default_rng(1), percentage)
    y[0] *= factor
    assert convert(x, y, yerr, outliers=True).yerr[1:] == pytest.approx(fraction[1:], rel=0.03)


@given(st.integers(-60, 60), st.integers(4, 40), st.booleans())
def test_units_change_only_the_origin(power, n, percentage):
    x, y, yerr, _ = simulate(np.random.default_rng(n), percentage, n)
    plain, scaled = convert(x, y, yerr), convert(x, 10.0**power * y, 10.0**power * yerr)
    assert scaled.yerr == pytest.approx(plain.yerr, rel=1e-6)
    assert scaled.y - power * np.log(10) == pytest.approx(plain.y, abs=1e-6)


def test_errors_of_zero_stay_zero_and_exact_rows_keep_their_errors():
    x = np.arange(1.0, 9)
    yerr = 0.1 * x * (x > 2)
    assert convert(x, 2 * x, yerr).yerr == pytest.approx(yerr / (2 * x), rel=0.01)


def test_the_error_of_ln_x_is_a_fraction_of_the_true_x():
    rng, true = np.random.default_rng(1), np.geomspace(1, 10, 60)
    x, y = rng.normal(true, 0.2), true**2 * rng.lognormal(0, 0.01, 60)
    moved = fit_power_law(x, y, xerr=0.2, yerr=0.01 * y, draws=1, seed=0).model.curve.data.xerr[0]
    assert np.abs(moved * true / 0.2 - 1).mean() < np.abs(true / x - 1).mean() / 2


RULES = {
    "a percentage": lambda y, own: 0.15 * np.abs(y),
    "a percentage for each row": lambda y, own: 0.15 * own * np.abs(y),
    "a floor and a percentage": lambda y, own: np.hypot(1, 0.15 * y),
    "counts over a background": lambda y, own: np.sqrt(y + 40),
}


def pulls(simulate_fit, count=60):
    """How many of its own errors an estimate is from the truth, in many tables."""
    found = []
    for seed in range(count):
        fit, name, truth = simulate_fit(np.random.default_rng(seed))
        estimate = fit.posterior.estimates()[name]
        found.append((estimate.mean - truth) / estimate.sd)
    return np.array(found)


def assert_calibrated(z):
    assert z.mean() == pytest.approx(0, abs=4 / len(z) ** 0.5)
    assert z.std() == pytest.approx(1, abs=4 / (2 * len(z)) ** 0.5)


@pytest.mark.parametrize("start", [1, -5.01])
@pytest.mark.parametrize("rule", RULES)
def test_a_line_is_unbiased_even_through_zero(rule, start):
    def simulate_fit(rng):
        x, own = np.linspace(start, 10, 200), rng.uniform(0.5, 1.5, 200)
        y = rng.normal(2 * x, RULES[rule](2 * x, own))
        return fit_line(x, y, yerr=RULES[rule](y, own), scatter=False, draws=1), "b", 2

    assert_calibrated(pulls(simulate_fit))


@pytest.mark.parametrize("longest", [1, 100])
def test_count_rates_from_unequal_exposures(longest):
    def simulate_fit(rng):
        x, exposure = np.linspace(0, 10, 200), rng.uniform(0.2, longest, 200)
        counts = rng.poisson(exposure * (5 + x))
        yerr = np.sqrt(np.maximum(counts, 1)) / exposure
        return fit_line(x, counts / exposure, yerr=yerr, scatter=False, draws=1), "centre", 10

    assert_calibrated(pulls(simulate_fit))


def test_count_rates_that_a_table_has_rounded():
    def simulate_fit(rng):
        x, exposure = np.linspace(0, 10, 600), rng.uniform(1, 10, 600)
        counts = rng.poisson(exposure * (5 + x))
        y, yerr = (counts / exposure).round(1), (np.sqrt(counts.clip(1)) / exposure).round(1)
        return fit_line(x, y, yerr=yerr, scatter=False, draws=1), "centre", 10

    assert_calibrated(pulls(simulate_fit))


@pytest.mark.parametrize("experiments", [1, 3])
def test_a_scale_error_built_from_the_measured_y_is_rebuilt(experiments):
    def simulate_fit(rng):
        x, source = np.linspace(1, 10, 40), np.arange(40) % experiments
        y = rng.normal((3 + 2 * x) * rng.normal(1, 0.1, experiments)[source], 1)
        ycov = np.eye(40) + np.outer(y, y) / 100 * (source == source[:, None])
        return fit_line(x, y, ycov=ycov, scatter=False), "b", 2

    assert_calibrated(pulls(simulate_fit))


@pytest.mark.parametrize("n", [10, 100, 1000])
def test_log_normal_errors_do_not_bias_the_prefactor(n):
    def simulate_fit(rng):
        x = np.geomspace(0.5, 2, n)
        y = 3 * x**2 * rng.lognormal(0, 0.23, n)
        return fit_power_law(x, y, yerr=0.23 * y, scatter=False, draws=1), "a", np.log(3)

    z = pulls(simulate_fit)
    assert np.sum(np.abs(z) > 1.96) <= stats.binom.ppf(0.999, len(z), 0.05)


@pytest.mark.parametrize("n", [5, 8, 40])
@pytest.mark.parametrize("grows", [0, 1])
def test_honest_errors_are_seldom_touched(n, grows):
    rng, touched = np.random.default_rng(1), 0
    for _ in range(60):
        x = rng.uniform(1, 10, n)
        yerr = rng.uniform(0.5, 1.5, n) * (x / 5) ** grows
        fit = fit_line(x, rng.normal(2 * x, yerr), yerr=yerr, scatter=False, draws=1)
        touched += fit.model.curve.correction is not None
    assert touched <= stats.binom.ppf(0.999, 60, 0.02)


def test_rounded_values_are_not_taken_for_counts():
    rng, x = np.random.default_rng(1), np.linspace(1, 10, 200)
    yerr = rng.choice([0.5, 1], 200)
    assert fit_line(x, rng.normal(9 * x, yerr).round(), yerr=yerr).model.curve.correction is None


def test_an_honest_covariance_and_an_error_ellipse_are_left_alone():
    rng, x = np.random.default_rng(1), np.linspace(1, 10, 30)
    y = rng.normal(2 * x, 0.1 * x)
    assert fit_line(x, y, ycov=np.eye(30) + np.outer(x, x) / 25).model.curve.correction is None
    fit = fit_line(x, y, xerr=0.02 * x, yerr=0.05 * y, xy_correlation=0.9, draws=1, seed=1)
    assert fit.model.curve.correction is None


def test_the_paragraph_says_when_errors_were_moved():
    x = np.linspace(10, 100, 30)
    y = np.random.default_rng(1).poisson(x)
    assert "to the power 0.5" in fit_line(x, y, yerr=np.sqrt(y)).methods()
