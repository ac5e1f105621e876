"""A paragraph for a paper, from which a stranger could repeat the fit and judge it."""

from collections.abc import Sequence
from importlib.metadata import version

import pandas as pd

from honestfit.checks.steps import Step
from honestfit.messages import listed
from honestfit.report import rounding
from honestfit.report.account import Account


def paragraph(account: Account, steps: Sequence[Step], findings: Sequence[str]) -> str:
    """The model and its priors, the method, how the model was arrived at, and what it fails."""
    model, markup = account.model, account.markup
    said = [
        f"We fitted {account.equation()}.",
        f"We used Bayesian regression on {account.rows_used()}.",
    ]
    said += account.conversions()
    held = [
        f"{markup.symbol(name)} = {markup.cell((rounding.significant(value, 10),))}"
        for name, value in account.curve.fixed.items()
    ]
    if held:
        said.append(f"We held {listed(held)}, with no uncertainty.")
    said += [markup.prose(s) for s in [*model.sentences(), account.posterior.method]]
    said += account.agreement()
    if steps:
        said += _revisions(account, steps)
    if findings:
        said.append("One caveat remains:" if len(findings) == 1 else "These caveats remain:")
        said += [_fault(account, finding) for finding in findings]
    software = f"the Python package honest-error-bars {version('honest-error-bars')}"
    cited = f" (see also {'; '.join(model.citations)})" if model.citations else ""
    said.append(
        markup.text(
            f"Intervals are central credible intervals. The software was {software}{cited}."
        )
    )
    return " ".join(said)


def _revisions(account: Account, steps: Sequence[Step]) -> list[str]:
    """What the first fit gave, and each fault that was found with the keywords that it led to."""
    markup = account.markup
    said = [
        "We chose this model after testing simpler ones, and the intervals do not allow for that "
        f"choice. The first gave {_estimates(account, steps[0].slopes)}."
    ]
    for number, (finding, _) in enumerate(steps, 1):
        place = f"Step {number}: " if len(steps) > 1 else "Its fault: "
        remedy = markup.text(str(finding.remedy))
        said.append(f"{place}{_fault(account, finding)} We refitted with {remedy}.")
    return said


def _estimates(account: Account, summary: pd.DataFrame) -> str:
    markup, said = account.markup, []
    for name, *numbers in summary.itertuples():
        _, median, interval = (markup.cell(cell) for cell in rounding.cells(*numbers))
        if interval:
            said.append(f"{markup.symbol(name)} = {median} ({markup.text('95%:')} {interval})")
    return listed(said or ["the values that we held"])


def _fault(account: Account, finding: str) -> str:
    """A finding's first sentence. The rest is advice, which is for the author and not the paper."""
    masked = finding
    data = account.data
    for name in (*data.names, data.y_name, *data.labels.values()):  # one may be "Temp. (K)"
        masked = masked.replace(name, "_" * len(name))
    return account.markup.text(finding[: len(masked.partition(". ")[0]) + 1])
