"""How time and memory grow with the table, for each thing that a user calls."""

import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.timing import once, seconds, table, typical
from honestfit import Fit, compare, fit_line, fit_power_law, read_table

#: The keywords of each model, and the most rows that it takes. Each is timed at 10 rows, at 1,000
#: (or a tenth of that limit, if it is less) and at the limit.
MODELS = {
    "": 10**7,
    "yerr scatter=False": 10**7,
    "yerr": 2 * 10**6,
    "scatter=varying": 10**6,
    "inadequacy": 10**6,
    "yerr inadequacy": 10**4,
    "drift": 10**6,
    "groups": 10**6,
    "ycov": 5000,
    "groups drift": 1000,
    "xerr yerr": 10**5,
    "outliers": 10**5,
    "upper_limits": 10**5,
    "xerr yerr upper_limits outliers": 10**5,
    "counts": 10**5,
}


def simulate(n: int, keywords: str = "") -> tuple[np.ndarray, np.ndarray, dict[str, Any]]:
    """Unevenly spaced points, with whatever faults the model allows for, and its arguments."""
    rng, words = np.random.default_rng(n), keywords.split()
    x, errors = np.sort(rng.uniform(size=n) ** 2), rng.uniform(0.1, 0.3, n)
    labels = rng.permutation(np.arange(n) % max(4, n // 10))
    y = 1 + 2 * x + rng.normal(0, np.hypot(errors, 0.2)) * (1 + 3 * x * ("varying" in keywords))
    values: dict[str, Any] = {"yerr": errors, "xerr": errors / 2, "groups": labels}
    values |= {"scatter=False": False, "scatter=varying": "varying"}
    if "inadequacy" in words:
        y += 0.3 * np.sin(25 * x)
    if "drift" in words:
        y += lfilter([0.15], [1, -0.9], rng.normal(size=n))
    if "groups" in words:
        y += rng.normal(0, 0.3, n)[labels] + x * rng.normal(0, 0.3, n)[labels]
    if "ycov" in words:
        values["ycov"] = np.diag(errors**2) + 0.01 * np.outer(x, x)
    if "outliers" in words:
        y += 5 * (rng.random(n) < 0.1)
    if "upper_limits" in words:
        values["upper_limits"], y = y < 1, np.maximum(y, 1)
    if "counts" in words:
        y = rng.poisson(5 + 10 * x).astype(float)
    if "xerr" in words:
        x += rng.normal(0, errors / 2)
    return x, y, {word.split("=")[0]: values.get(word, True) for word in words}


def outputs(keywords: str, n: int) -> list[str]:
    """One row of the table. It has a process to itself, so that the memory is its own."""
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    x, y, options = simulate(n, keywords)

    def plot(fit: Fit) -> None:
        fit.plot().canvas.draw()
        plt.close("all")

    calls: list[Callable[[Fit], Any]] = [
        Fit.summary,
        lambda fit: fit.findings,
        Fit.follow_findings,
        lambda fit: fit.predict(np.linspace(0, 1, 100)),
        plot,
        lambda fit: compare({"": fit}),
    ]

    if n == MODELS[keywords]:  # its refits are timed in other rows, or would take hours
        calls.remove(Fit.follow_findings)

    def each_call() -> list[float]:
        """A fit keeps what it has worked out, so each call is timed once, on a new fit."""
        fitting, fit = once(lambda: fit_line(x, y, **options))
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return [memory, fitting, *(once(partial(call, fit))[0] for call in calls)]

    first = each_call()  # for a quick fit, this mostly imports
    best = first if sum(first[1:]) > 6 else np.minimum(each_call(), each_call())
    name = ", ".join(f"`{word}`" for word in keywords.split()) or "default"
    megabytes = first[0] / (1e6 if sys.platform == "darwin" else 1e3)
    return [name, f"{n:,}", f"{megabytes:.0f}\xa0MB", *map(seconds, best[1:])]


def against_others() -> Iterator[list[str]]:
    import statsmodels.api as sm

    def row(work: str, ours: float, other: str, theirs: float) -> list[str]:
        return [work, seconds(ours), other, seconds(theirs), f"{ours / theirs:.2f}"]

    x, y, _ = simulate(10**6)
    terms = sm.add_constant(x)
    ours, theirs = (
        typical(lambda: fit_line(x, y).summary()),
        typical(lambda: sm.OLS(y, terms).fit().bse),
    )
    yield row("Default fit and summary", ours, "statsmodels' OLS and its errors", theirs)
    five = pd.DataFrame(np.random.default_rng(1).uniform(1, 9, (10**6, 5)), columns=list("pqrst"))
    ours = typical(lambda: fit_power_law(five, np.exp(y)).summary())
    theirs = typical(lambda: sm.OLS(y, sm.add_constant(np.log(five))).fit().bse)
    yield row("Power law, five predictors", ours, "the same, on logarithms", theirs)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "table.csv"
        for name, sep, decimal in (("commas", ",", "."), ("semicolons, decimal commas", ";", ",")):
            pd.DataFrame({"x": x, "y": y}).round(6).to_csv(
                path, sep=sep, decimal=decimal, index=False
            )
            ours = typical(partial(read_table, path, ["x", "y"]), 2)
            theirs = typical(partial(pd.read_csv, path, sep=sep, decimal=decimal), 2)
            yield row(f"`read_table`, {name}", ours, "`pandas.read_csv`, on both cores", theirs)
        with pd.option_context("mode.max_threads", 1):
            theirs = typical(partial(pd.read_csv, path, sep=sep, decimal=decimal), 2)
        yield row("The same", ours, "`pandas.read_csv`, on one core", theirs)


def main(limits: bool = False) -> None:
    """With ``limits``, time each model at the most rows that it takes, which is slow."""
    if limits:
        cases = list(MODELS.items())
    else:
        header = ["Work", "`honestfit`", "Against", "Its time", "Ratio"]
        table("A million rows", header, against_others())
        cases = [(keywords, n) for keywords in MODELS for n in (10, 1000)]
        cases.insert(cases.index(("yerr inadequacy", 1000)), ("yerr inadequacy", 100))
        cases = [(keywords, min(n, MODELS[keywords] // 10)) for keywords, n in cases]
    calls = ["summary", "findings", "follow_findings", "predict", "plot", "compare"]
    calls = [call for call in calls if not (limits and call == "follow_findings")]
    header = ["Model", "Rows", "Memory", "Fit", *(f"`{call}`" for call in calls)]
    with ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1) as pool:
        table("Each call", header, pool.map(outputs, *zip(*cases)))
    first_fit = "from honestfit import fit_line; fit_line([1, 2, 3, 4], [1, 3, 2, 5])"
    command = partial(subprocess.check_call, [sys.executable, "-c", first_fit])
    start = min(once(command)[0] for _ in range(3))
    print(f"\nStarting Python, importing `honestfit` and fitting once: {seconds(start)}.")
