"""Where things are in a checkout."""

from collections.abc import Sequence
from pathlib import Path

import nbformat

ROOT = Path(__file__).parent.parent
HTML = Path("_build", "html")


def notebooks(root: Path = ROOT, names: Sequence[str] = ()) -> list[Path]:
    """Every notebook, or those whose file names start with one of ``names``."""
    found = sorted(root.glob("chapters/*.ipynb"))
    starts = tuple(name.zfill(2) if name.isdigit() else name for name in names)
    for start in starts:
        if not any(path.name.startswith(start) for path in found):
            choices = ", ".join(path.stem for path in found)
            raise SystemExit(f"No notebook starts with {start!r}. Choose from {choices}.")
    return [path for path in found if path.name.startswith(starts or "")]


def read(path: Path) -> nbformat.NotebookNode:
    return nbformat.read(path, as_version=4)
