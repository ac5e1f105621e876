"""Pick the columns that were asked for, and give each its type."""

import re
import unicodedata
from collections.abc import Iterable

import pandas as pd

from honestfit.tables.cells import LOWER, NUMBER, UPPER, Notation, convert, is_numeric, is_word

type Name = str | int
type Asked = dict[Name, type | None]


def find(name: Name, names: Iterable[Name]) -> list[int]:
    """Find a name exactly, or else in any letter case, or else without its unit in brackets."""
    exact = [" ".join(unicodedata.normalize("NFKC", str(n)).split()) for n in (name, *names)]
    folded = [n.casefold().lstrip("#% ") for n in exact]
    bare = [folded[0], *(re.sub(r" ?[(\[].*[)\]]$", "", n) for n in folded[1:])]
    for wanted, *present in exact, folded, bare:
        if wanted in present:
            return [i for i, n in enumerate(present) if n == wanted]
    return []


def select(table: pd.DataFrame, asked: Asked, notation: Notation, limits: bool) -> pd.DataFrame:
    """Return the columns as numbers, dates or labels, with the masks of limits if wanted."""
    result = []
    for name, kind in (asked or dict.fromkeys(table)).items():
        cells = _column(table, name) if asked else table[name]
        if cells.dtype == "str":
            cells = cells.str.strip()
        values = cells if kind is str else _typed(cells, kind, notation, limits, bool(asked))
        result.append(values.rename(name))
        if limits and values.dtype == float:
            text = cells if cells.dtype == "str" else pd.Series("", cells.index)
            upper, lower = text.str.match(UPPER), text.str.match(LOWER)
            if asked or upper.any() or lower.any():
                result += [upper.rename(f"{name}_upper_limit"), lower.rename(f"{name}_lower_limit")]
    table = pd.concat(result, axis=1)
    if taken := table.columns[table.columns.duplicated()].tolist():
        raise ValueError(f"two columns would be named {taken[0]!r}. Rename the one in the file.")
    return table


def _column(table: pd.DataFrame, name: Name) -> pd.Series:
    found = find(name, table.columns)
    if not found:
        hint = "" if str(list(table)).isascii() else " If they are garbled, pass encoding=."
        raise ValueError(
            f"there is no column {name!r}. The columns are {list(table)}. If another line has the "
            f"names, pass its number as header=.{hint}"
        )
    if len(found) > 1:
        fitting = table.columns[found].tolist()
        raise ValueError(f"{name!r} fits {len(found)} columns, {fitting}. Give its full name.")
    return table.iloc[:, found[0]]


def _typed(
    cells: pd.Series, kind: type | None, notation: Notation, limits: bool, required: bool
) -> pd.Series:
    """Return numbers or dates. Words stay text, and so does a mixture that is not ``required``."""
    if cells.dtype != "str":
        return cells if cells.dtype.kind == "M" else cells.astype(float)
    distinct = cells.dropna().unique()
    if kind is None and any(map(is_word, distinct)) and not any(map(is_numeric, distinct)):
        return cells
    limit = f"^(?:{UPPER}|{LOWER})({NUMBER})$"
    bare = cells.str.replace(limit, r"\1", regex=True) if limits else cells
    values = convert(bare, notation, required=required)
    return cells if values.dtype == "str" else values
