"""A pytest plugin that lets one run of each notebook serve both nbval and the browser tests.

It keeps the outputs of each notebook that passes in the book's cache. The browser tests come later,
and build their pages from there.
"""

import copy
from collections.abc import Generator

import pytest
from nbval.plugin import IPyNbCell

from tools.cache import Cache

CACHE = pytest.StashKey[Cache]()
OUTPUTS = pytest.StashKey[list]()


def pytest_configure(config: pytest.Config) -> None:
    config.stash[CACHE] = Cache(config.rootpath)  # the inputs as they are before anything runs


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """Long jobs first, so that the workers finish together."""

    def place(item: pytest.Item) -> int:
        if isinstance(item, IPyNbCell) or item.path.parent.name == "tools":
            return 0  # the tools' tests fill the time until every notebook has run
        return 1 if "book" in getattr(item, "fixturenames", ()) else 2

    items.sort(key=place)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    # nbval drops a message that clears or updates an output, and says so. Such a notebook, like
    # one that fails or runs in part, is left for the build to execute.
    faithful = "unhandled iopub msg" not in report.capstdout
    if isinstance(item, IPyNbCell) and report.when == "call" and report.passed and faithful:
        record(item)
    return report


def record(item: IPyNbCell) -> None:
    """Note a cell's outputs, and store the notebook once every cell has passed."""
    outputs = item.parent.stash.setdefault(OUTPUTS, [])
    outputs.append(item.test_outputs)
    if len(outputs) == sum(cell.cell_type == "code" for cell in item.parent.nb.cells):
        notebook = copy.deepcopy(item.parent.nb)
        cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        for count, (cell, output) in enumerate(zip(cells, outputs), start=1):
            cell.update(outputs=output, execution_count=count)
        item.config.stash[CACHE].store(notebook, item.path)
