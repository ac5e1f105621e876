"""Show that the checks do not pass by luck: run each notebook under five other seeds."""

import re
import sys
from pathlib import Path

from nbformat import NotebookNode

from tools.paths import notebooks, read
from tools.trial import in_parallel, run_nbval

SEEDS = range(2, 7)
SEED_LINE = re.compile(r"^SEED = 1(?=\s*(#.*)?$)", re.MULTILINE)


def reseeded(path: Path, seed: int) -> NotebookNode:
    """The notebook, with ``seed`` in its line ``SEED = 1``."""
    notebook, changes = read(path), 0
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.source, count = SEED_LINE.subn(f"SEED = {seed}", cell.source)
            changes += count
    if changes != 1:
        raise ValueError(f"{path.name} needs the line 'SEED = 1' once, and has it {changes} times.")
    return notebook


def main(names: list[str]) -> None:
    paths = notebooks(names=names)
    results = in_parallel(run_nbval, [reseeded(path, seed) for path in paths for seed in SEEDS])
    print(f"{'SEED':<24}" + "".join(f"{seed:>6}" for seed in SEEDS), flush=True)
    problems = []
    for path in paths:
        row = {seed: next(results) for seed in SEEDS}
        outcomes = "".join(f"{'FAIL' if row[seed] else 'pass':>6}" for seed in SEEDS)
        print(f"{path.stem:<24}{outcomes}", flush=True)
        problems += [f"{path.stem}, seed {seed}, {row[seed][0]}" for seed in SEEDS if row[seed]]
    sys.exit("\n".join(problems) or 0)


if __name__ == "__main__":
    main(sys.argv[1:])
