"""Read a table, so that nothing is lost, added or relabelled in silence."""

import csv
import os
import re
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from honestfit.tables.cells import is_value
from honestfit.tables.columns import Asked, Name, find, select
from honestfit.tables.files import read_text
from honestfit.tables.layout import Layout, split
from honestfit.tables.rows import read_rows
from honestfit.tables.standards import as_tabs, standard_of

_DECLARES = r"(?i)missing|no[ _]?data|fill[ _]?value|null|undefined"
# Nines, or any number after "value:". The 3 in "3 rows are missing" is no placeholder.
_PLACEHOLDER = (
    r"(?i)(?:value\W*[:=]\s*(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)"
    r"|(?<![\w.])((?:-9|999)9*(?:\.9*0*)?))(?!\.?\d)"
)


def read_table(
    path: str | os.PathLike[str],
    columns: Iterable[Name] | Mapping[Name, type] | Name | None = None,
    *,
    sheet: int | str = 0,
    sep: str | None = None,
    decimal: str | None = None,
    header: int | None = None,
    encoding: str | None = None,
    limits: bool = False,
) -> pd.DataFrame:
    r"""Read a table from a local file, as people save them.

    It reads text with commas, semicolons, tabs, bars or spaces between the cells; workbooks (xlsx,
    xls, ods); and, if astropy is installed, IPAC, CDS, AAS, SExtractor, RDB and LaTeX tables.
    Nothing is lost, added or relabelled in silence: what is ambiguous is refused, naming the line
    and the argument that settles it.

    - **The header** is the line that has the names asked for, or else the last line of names above
      the numbers, even behind a ``#``. Without one, columns are numbered from 0. A repeated name
      becomes ``err (1)``, ``err (2)``.
    - **Skipped** are titles, units under the names, comments, closing notes, and rows labelled as
      totals or means. ``table.attrs["skipped"]`` holds them by line number, and
      ``table.attrs["header"]`` is the header's line. A skipped line that holds numbers gets a
      warning, and so does a header that is in doubt.
    - **Numbers** may have decimal commas, thousands separators, a typeset minus or Fortran's D.
      Among them an empty cell, ``-``, ``n/a``, ``***``, ``#DIV/0!`` and the like become NaN. So,
      with a warning, does a placeholder that the file declares, as in ``# Missing: -99.99``.
    - **Dates** with a time zone become UTC, and two-digit years start at 1970.
    - **Labels**, such as a fit's ``groups``, stay text as written, ``NA`` and ``None`` included.

    Args:
        path: The file, of at most 500 MB and 5,000 columns, with its header in the first 500 lines.
        columns: The columns to return, in this order and under these names. Letter case need not
            match, and a unit in brackets may be left off. Each must be all numbers, all dates or
            all words, so a cell such as ``72 kg``, ``5%`` or ``7-9`` is refused. For labels that
            look like numbers (``007``, ``2b``), give types: ``{"plot": str, "yield": float}``. By
            default every column is returned, and one that is mixed stays text.
        sheet: The name of a workbook's sheet, or its position from 0 among the visible ones.
        sep: The one character between cells. ``" "`` is any run of spaces and tabs.
        decimal: ``"."`` or ``","``, where the file does not settle what ``1,234`` means.
        header: The line of the names, counted from 1 as in an editor, or ``False`` for none.
        encoding: Such as ``"cp1251"``, if the names come out garbled.
        limits: Read ``<0.4`` and ``>3`` as 0.4 and 3. Beside a column ``y`` come the masks
            ``y_upper_limit`` and ``y_lower_limit``, for a fit's ``upper_limits`` and
            ``lower_limits``. Every column of numbers in ``columns`` gets them, or by default every
            column that holds a limit.

    Raises:
        ValueError: For ``1,234`` or ``03/04/2020`` with nothing to settle its meaning; a row with
            too many cells or too few; a second table; a formula with no saved value; and a cell
            that does not belong in a column that was asked for.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "wells.csv")
        ...     _ = path.write_text("Survey\nSite;Lead\n;mg/l\nMill;1,5\nFord;<0,4\nWeir;n/a\n")
        ...     table = read_table(path, ["site", "lead"], limits=True)
        >>> table
           site  lead  lead_upper_limit  lead_lower_limit
        0  Mill   1.5             False             False
        1  Ford   0.4              True             False
        2  Weir   NaN             False             False
        >>> table.attrs["skipped"]
        {1: 'Survey', 3: ';mg/l'}
    """
    asked = _asked(columns)
    _check_options(path, sep, decimal, header)
    file = Path(path).expanduser()
    where = file.name
    try:
        text, stated = read_text(file, sheet, encoding)
        sep = sep or stated
        if not sep and header is None and (standard := standard_of(text[:100_000])):
            where += f" (read as {standard}, with lines counted from the names)"
            text, sep, header = as_tabs(text, standard), "\t", 1
        layout = Layout(text, sep, header, decimal, [n for n in asked if isinstance(n, str)])
        labels = {i for name, kind in asked.items() if kind is str for i in find(name, layout.keys)}
        text = text[sum(len(layout.lines[n]) + 1 for n in range(1, layout.first)) :]
        table = read_rows(text, layout, labels)
        table = select(table, asked, layout.notation, limits).reset_index(drop=True)
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{where}: {error}") from None
    skipped = dict(sorted(layout.skipped.items()))
    for note in [*layout.doubts, *_lost_numbers(skipped, layout), *_blank_declared(table, skipped)]:
        warnings.warn(f"{where}: {note}", stacklevel=2)
    table.attrs = {"header": layout.header or None, "skipped": skipped}
    return table


def _asked(columns: Iterable[Name] | Name | None) -> Asked:
    """Return the type that the caller gave for each column, if any."""
    if isinstance(columns, Mapping):
        if not all(kind in (str, float) for kind in columns.values()):
            raise ValueError(f"columns must map each name to str or float, not {dict(columns)}.")
        return dict(columns)
    names = [columns] if isinstance(columns, str | int) else columns
    return {} if names is None else dict.fromkeys(names)


def _check_options(path: object, sep: str | None, decimal: str | None, header: int | None) -> None:
    if "://" in str(path):
        raise ValueError(f"path must be a local file. Download {path} first.")
    if sep is not None and not re.fullmatch(r'[^\w"\r\n]', sep):
        raise ValueError(f'sep must be one character, such as ";", or " " for spaces; not {sep!r}.')
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}.')
    if not (header is None or header is False or type(header) is int and header >= 1):
        raise ValueError(f"header must be a line number from 1, or False for none; not {header!r}.")


def _lost_numbers(skipped: dict[int, str], layout: Layout) -> list[str]:
    """Word a warning of the skipped lines that could be data, unlike "Run 2 of five"."""
    lost = []
    for n, line in skipped.items():
        cells = split(line.lstrip("#% "), layout.sep)
        numbers = sum(bool(is_value(cell)) for cell in cells)
        among_rows = n > layout.first and not layout.is_comment(line)
        sentence = layout.sep == " " and 2 * numbers < len(cells) and not among_rows
        if numbers and not sentence or among_rows and len(cells) == layout.span:
            lost.append(f"line {n}, {line[:60]!r}")
    more = [f'and {len(lost) - 3} more in table.attrs["skipped"]'] if len(lost) > 3 else []
    return [f"left out as no part of the table: {'; '.join(lost[:3] + more)}."] if lost else []


def _blank_declared(table: pd.DataFrame, skipped: dict[int, str]) -> list[str]:
    """Set to NaN the placeholders that the skipped lines declare, and word a warning of it."""
    lines = "\n".join(line for line in skipped.values() if re.search(_DECLARES, line))
    notes = []
    for value in sorted({float("".join(found)) for found in re.findall(_PLACEHOLDER, lines)}):
        holes = table.select_dtypes(float) == value
        if counts := {name: int(count) for name, count in holes.sum().items() if count}:
            table[holes.columns] = table[holes.columns].mask(holes)
            notes.append(
                f"the declared placeholder {value:g} became NaN. Rows by column: {counts}."
            )
    return notes
