"""Parse the rows with pandas, and account for every line that does not become one."""

import io
import re
import warnings

import numpy as np
import pandas as pd

from honestfit.tables.cells import MISSING, NUMBER, is_value, is_word
from honestfit.tables.layout import Layout, filled, split

_ISO = r"\d{4}-\d\d-\d\d(?:[T ][\d:.]+)?"
_PLAIN = re.compile(f"{NUMBER}|{_ISO}")  # what pandas may be able to read itself
_TOTAL = r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt|mean|average|avg|median)( ?\(.*\))?\W*"
_STATISTIC = r"(?i)(s\.?d|s\.?e\.?m?|std.*|standard .*|min|max|n|slope|intercept|r\^?[2²]?)\W*"


def read_rows(body: str, layout: Layout, labels: set[int]) -> pd.DataFrame:
    """Return the rows of ``body`` by line number, and add its other lines to ``layout.skipped``.

    Columns of plain numbers or dates come as such. The others, and ``labels``, come as text.
    """
    body = _without_notes(_without_comments(body, layout), layout)

    # pandas may read the numbers only if there is one decimal mark that they can have.
    marks = set(layout.notation.decimal or layout.notation.marks)
    if not marks and (layout.sep == "," or "." not in body):
        marks = {"."}
    cells = ((i, cell) for row in layout.sample for i, cell in enumerate(row))
    words = {i for i, cell in cells if cell not in MISSING and not _PLAIN.fullmatch(cell)}
    as_text = labels | words if len(marks) == 1 and marks != {layout.sep} else None
    table = _parse(body, layout, marks.pop() if as_text is not None else ".", as_text)

    if summaries := _summaries(table, layout):
        lines = body.split("\n")
        layout.skipped |= {n: lines[n - layout.first] for n in summaries}
        table = table.drop(summaries)
    _check_strays(table, layout)
    table.columns = pd.Index(layout.keys, dtype=object)
    # A column with neither a name nor a cell is only a trailing separator.
    unused = [key for key in table if isinstance(key, int) and table[key].isna().all()]
    return table.drop(columns=unused) if unused else table


def _without_comments(body: str, layout: Layout) -> str:
    """Blank the comments, so that the other lines keep their numbers."""
    if "#" not in body and "%" not in body:
        return body
    pieces, n = re.split(r"(\n[ \t]*[#%].*)", body), layout.first  # every second may be a comment
    for i in range(1, len(pieces), 2):
        n, line = n + pieces[i - 1].count("\n") + 1, pieces[i][1:]
        if layout.is_comment(line):
            names, keys = layout.names(line), layout.keys
            if len(names) == len(keys) and names != keys and {*names} & {*keys}:
                raise ValueError(f"line {n}, {names}, starts a second table. Keep one in a file.")
            layout.skipped[n], pieces[i] = line, "\n"
    return "".join(pieces)


def _without_notes(body: str, layout: Layout) -> str:
    """Cut the notes and blank lines that close the file."""
    tail = body[-100_000:].split("\n")[1:][-100:]
    rows = [split(line, layout.sep) for line in tail]
    sure = max((i for i, row in enumerate(rows) if layout.is_row(row)), default=-1)
    end = len(body)
    for i in reversed(range(sure + 1, len(rows))):
        if rows[i]:
            if not _is_note(rows[i], layout, apart=not all(rows[sure + 1 : i])):
                break
            layout.skipped[layout.first + body.count("\n", 0, end)] = tail[i]
        end -= len(tail[i]) + 1
    return body if end >= len(body) - 1 else body[:end]  # one line break is not worth a copy


def _is_note(row: list[str], layout: Layout, *, apart: bool) -> bool:
    """Say whether a line below the last sure row is a note, and not a faulty row."""
    prose = apart or bool(re.search(r":|^\*|\w \w+ \w", row[0]))
    if any(map(is_value, layout.values(row))):
        return prose and 0 in layout.numeric and is_word(row[0])  # "Source: Li, 2020"
    return len(row) != layout.span or prose and not any(map(is_value, row))


def _parse(body: str, layout: Layout, decimal: str, text: set[int] | None) -> pd.DataFrame:
    """Let pandas parse the rows. Where it stops, or would pad or join rows, go line by line."""
    sep, first, width = layout.sep, layout.first, len(layout.keys)
    # A row may stop short of a last column of remarks, unless only spaces mark the cells.
    last = width - 1 if sep == " " else min([width - 1, *layout.numeric[-1:]])

    def cells(line: str, number: int) -> list[str]:
        row = split(line, sep)
        if line.count('"') % 2 and re.search(r'(^|[,;\t| ])"[^"]*$', line):
            raise ValueError(f"line {number} opens a quotation that runs on. Close or remove it.")
        if row and row[-1] and len(row) <= last or filled(row) > width:
            raise ValueError(
                f"line {number} has the cells {row!r:.200}, but the table has {width} columns. "
                "Name every column, write nan for a missing value, and put quotes around a cell "
                f"that holds the separator. If that is not {sep!r}, pass sep=; and pass header= if "
                "the wrong line was taken for the names."
            )
        return row[:width]

    text = set(range(width)) if text is None else text & set(range(width))
    head = (layout.lines[n] for n in layout.rows if n >= first and layout.rows[n])
    spaced = sep == " " and any(len(line.split()) != len(split(line, sep)) for line in head)
    table = None if spaced else _read_csv(body, sep, width, decimal, text)
    if table is None:
        rows = (cells(line, n) for n, line in enumerate(body.split("\n"), first))
        quoted = (";".join('"' + cell.replace('"', '""') + '"' for cell in row) for row in rows)
        table = _read_csv("\n".join(quoted) + "\n", ";", width, decimal, text)
    if table is None:
        raise ValueError("the rows cannot be parsed. Save the table as CSV.")
    table.index += first
    if comments := [n for n in layout.skipped if n in table.index]:
        table = table.drop(comments)

    # A short row or a blank line leaves a gap in the last column, and a rule leaves its dashes.
    gaps = table[last].isna()
    countable = gaps.any() and sep != " " and '"' not in body
    if countable and body.count(sep) == len(table) * (width - 1):
        gaps &= table[0].isna()  # no row is short, which spares looking at each
    if table[last].dtype == "str":
        gaps |= table[last].str.contains("--|==|__")
    lines = body.split("\n") if gaps.any() else []
    blank = [n for n in table.index[gaps].tolist() if not cells(lines[n - first], n)]
    return table.drop(blank) if blank else table


def _read_csv(body: str, sep: str, width: int, decimal: str, text: set[int]) -> pd.DataFrame | None:
    """Return a row for each line, or None if pandas finds one too long or joins two."""
    row = split(body[:10_000].partition("\n")[0], sep)[:width]
    dates = [i for i, cell in enumerate(row) if re.fullmatch(_ISO, cell) and i not in text]
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            table = pd.read_csv(
                io.BytesIO(body.encode()),
                sep=r"\s+" if sep == " " else sep,
                names=range(width),
                index_col=False,
                decimal=decimal,
                dtype=dict.fromkeys(text, "str"),
                parse_dates=dates,
                date_format="ISO8601",
                na_values={i: [""] if i in text else MISSING for i in range(width)},
                keep_default_na=False,
                skipinitialspace=sep != " " and " " in body,  # which slows it by a third
                skip_blank_lines=False,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning, OverflowError):
        return None
    plain = table.select_dtypes(["number", "datetime"])
    if mixed := set(table) - set(plain) - text:
        return _read_csv(body, sep, width, decimal, text | mixed)
    joined = '"' in body and len(table) != body.count("\n") + (not body.endswith("\n"))
    return None if joined else table


def _summaries(table: pd.DataFrame, layout: Layout) -> list[int]:
    """Return the lines of rows labelled as totals or statistics."""
    found: list[int] = []
    for i, labels in table.items():
        if labels.dtype != "str":
            if labels.head(100).notna().any():
                break  # a label comes before the numbers
            continue
        kinds = pd.Series(labels.dropna().unique(), dtype="str")
        totals = labels.index[labels.isin(kinds[kinds.str.strip().str.fullmatch(_TOTAL)])]
        found += totals.tolist() if 2 * len(totals) <= len(table) else []  # or else a category
        for n in labels.index[labels.isin(kinds[kinds.str.strip().str.fullmatch(_STATISTIC)])]:
            # Among labels, N and Se are elements, unless they follow a total or stand apart.
            apart = n - 1 not in table.index and n > table.index[0] and len(labels[n]) > 2
            if apart and n in table.index[-10:]:  # a short closing block is all statistics
                found += table.loc[n:].index.tolist()
            elif i in layout.numeric or n - 1 in found:
                found.append(n)
    return found


def _check_strays(table: pd.DataFrame, layout: Layout) -> None:
    """Refuse a second header, or a last row with no label that sums the others."""
    for n in table.index[1 : len(layout.lines)]:
        words = set(filter(is_word, layout.rows.get(n, [])))
        if layout.rows.get(n - 1) == [] and 1 < len(words) == layout.width:
            raise ValueError(
                f"line {n}, {layout.rows[n]}, starts a second table. Keep one in a file, or pass "
                f"header={n} to leave out what is above it."
            )
    hashed = {row[0] for row in layout.sample if re.fullmatch(r"#\w+", row[0])}
    if hashed and not all(row[0] in hashed for row in layout.sample):
        layout.doubts.append(f"{min(hashed)!r} was kept as a label. A comment has a space after #.")

    numbers = table.tail(2).select_dtypes("number").dropna(axis=1, how="all")
    if len(table) > 3 and len(last := numbers.iloc[-1].dropna()):
        marked = pd.isna(table.iloc[-1, 0]) or table.index[-1] - 1 not in table.index
        # In columns that are proportional, one coincidence makes them all sum.
        independent = (
            len(table) > 5 and np.linalg.matrix_rank(np.nan_to_num(numbers, posinf=0, neginf=0)) > 1
        )
        sums = (abs(table[i].sum() - 2 * value) < 1e-4 * abs(value) for i, value in last.items())
        if (marked or independent) and all(sums):
            raise ValueError(f"line {last.name} is the sum of the rows above it. Delete that row.")
