"""Find a table among the first lines of a file: its separator, its shape and its header."""

import csv
import re
from statistics import mode

from honestfit.tables.cells import (
    DATE,
    MISSING,
    NUMBER,
    Notation,
    decimal_marks,
    is_numeric,
    is_value,
    is_word,
)
from honestfit.tables.columns import find

HEAD = 500  # the header is looked for in this many lines
MAX_COLUMNS = 5000  # each costs pandas about a millisecond
_RULE = re.compile(r"(?=.*(?:---|===|___|:--|--:))[-=_+|:\s,;#]*|```\w*|[\s,;|]*")
# Between spaces, "a b", 3 May 2020 and load (kN) are each one cell. So is NGC 300, if aligned.
_CELL = rf'"[^"]*"|{DATE}(?!\S)|[<>] (?=\d)\S+|[^\s(\[-]\S* [(\[][^)\]]{{0,40}}[)\]]\S*|\S+'
_ALIGNED_CELL = rf"[^\W\d]\S*(?: (?!-?\d*[.,]\d)\S+)+|{_CELL}"
_UNIT = re.compile(
    r"[(\[].*[)\]]|\S*[/%‰°^²³µμΩÅ]\S*|[pnumcdhkMG]?(m|g|s|Pa|Hz|eV|mol|pc|Jy|yr|bar|[NJWVAKl])\d?"
    r"|(?i:units?|h|min|sec|days?|years?|deg\w*|rad|mag|dex|ppm|counts?|volts?|ohms?|a\.u\.)"
)
_NON_DETECT = re.compile(r"(?i)[<>].*|b\.?d\.?l?\.?|n\.?d\.?|[bl]?lo[dq]|trace")
_LABEL = r"^\s*\w+:\s(?!.*:)"  # as in "Columns: x y"
_PROSE = re.compile(r"\w (and|of|the|for|from|with|in|is|are|by|vs\.?|versus|against) \w")


def sniff(lines: list[str]) -> str:
    """Show the sniffer the header and some rows, less what misleads it: prose, padding and 1,5."""
    from clevercsv import Detector

    lines = [line.strip(" ")[:300] for line in lines if not _RULE.fullmatch(line)]
    rows = [i for i, line in enumerate(lines) if re.match(r"(?!# ).*(?<!\w)\d", line)] or [0]
    above = max(set(range(rows[len(rows) // 2])) - set(rows), default=-1)
    header = lines[above].lstrip("#% ") if above >= 0 else ""
    sample = lines[above + 1 :][:30]
    if header and "," not in header and all(re.fullmatch(r"-?\d+(,\d+)?", s) for s in sample):
        return "\t"  # a single column
    for i, line in enumerate(sample):
        if re.search("[\t;|]" if "," in header else "[\t;| ]", line):
            line = re.sub(rf"(?<![^\s;|]){NUMBER}(?![^\s;|])", "0", line)
        sample[i] = re.sub(r"(?<=[^\W\d]) (?=[^\W\d]|\()| (?=\d\d?:\d\d)", "_", line)
    bare = re.sub(r" *([,;|\t]) *| +", lambda m: m[1] or " ", "\n".join([header, *sample]))
    present = [sep for sep in ",;\t| " if 2 * bare.count(sep) >= len(sample)]
    dialect = Detector().detect(bare.strip("\n"), delimiters=present) if present else None
    return dialect.delimiter if dialect and dialect.delimiter else " "


def split(line: str, sep: str) -> list[str]:
    """Return a line's cells. A blank line or a rule has none."""
    if _RULE.fullmatch(line):
        return []
    if sep == " ":
        line = re.sub(r"(?<=\S)\s+#\s[^\"]*$", "", line)  # a remark
        aligned = re.search(r"\S(\s\s+|\t)\S", line)
        return [m[0].strip('"') for m in re.finditer(_ALIGNED_CELL if aligned else _CELL, line)]
    return [c.strip() for c in next(csv.reader([line], delimiter=sep, skipinitialspace=True))]


def filled(row: list[str]) -> int:
    """Count the cells as far as the last that is not empty."""
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


def is_units(row: list[str]) -> bool:
    """Say whether most of a row's cells are well-known units, or all are dashes for none."""
    cells = [cell for cell in row if cell not in MISSING]
    units = [cell for cell in cells if _UNIT.fullmatch(cell) and not is_value(cell.strip("([])"))]
    return 2 * len(units) > len(cells) or set(row) - {""} == {"-"}


def _shape(rows: list[list[str]]) -> tuple[int, int, list[int]]:
    """Return the ``span``, ``width`` and ``numeric`` of a ``Layout``, from its last usual rows."""
    rows = [row for row in rows if any(map(is_value, row))][-60:]
    if not rows:
        raise ValueError("there are no rows of numbers. Check the file, and sep= or header=.")
    wide = [row for row in rows if sum(map(bool, map(is_numeric, row))) > 1]  # not "Gain,20"
    rows = wide if len(wide) > 1 else rows
    rows = rows[len(rows) // 3 :]  # nor anything else above the table
    span = mode(map(len, sorted(rows, key=lambda row: sum(map(is_word, row)) - len(row))))
    rows = [row for row in rows if len(row) == span]
    numeric = [
        i
        for i, column in enumerate(zip(*rows))
        if span * sum(bool(is_value(cell)) for cell in column) > sum(map(is_word, column))
    ]
    return span, mode(map(filled, rows)), numeric


class Layout:
    """What a file's first lines show of its table. Lines are counted from 1.

    Attributes:
        rows: The cells of each line that is no comment.
        span: The number of cells in a usual row. ``width`` leaves out empty ones at its end.
        numeric: The columns of numbers. A header has words there, and a row has values.
        header: The line of the names, or 0. ``first`` is that of the first row.
        keys: The name of each column, or else its position.
        sample: The cells of the first rows. ``notation`` is how they write their numbers.
        skipped: The lines that are left out.
        doubts: The choices that the caller should be warned of.
    """

    def __init__(
        self, text: str, sep: str | None, header: int | None, decimal: str | None, wanted: list[str]
    ) -> None:
        below = header or 0
        lines = text[: 2000 * (below + HEAD)].split("\n", below + HEAD)[: below + HEAD]
        self.lines, self._wanted = dict(enumerate(lines, 1)), wanted
        self.sep = sep = sep or sniff(lines[max(below - 1, 0) :])
        self.doubts: list[str] = []
        cells = {n: split(line, sep) for n, line in self.lines.items() if n > below}
        self.labelled = not any(row and is_value(row[0]) for row in cells.values())
        self.rows = {n: row for n, row in cells.items() if not self.is_comment(self.lines[n])}
        self.span, self.width, self.numeric = _shape(list(self.rows.values()))

        self.header = self._find_header() if header is None else int(header)
        self.first = self._first_row()
        self.keys = self._keys(guessed=header is None)
        above = {n: self.lines[n] for n in range(1, self.first) if n != self.header}
        self.skipped = {n: line for n, line in above.items() if not _RULE.fullmatch(line)}
        self.sample = [row for n, row in self.rows.items() if n >= self.first and row][:100]
        marks = decimal_marks(cell for row in self.sample for cell in self.values(row))
        self.notation = Notation(sep, marks, decimal)

    def is_comment(self, line: str) -> bool:
        """Say whether a line is a comment, and not a row that starts with #A1 or #N/A."""
        if not line.lstrip(" \t").startswith(("#", "% ")):
            return False
        first, *others = split(line, self.sep) or ["#"]
        label = self.labelled and re.fullmatch(r"#\w+", first) and any(map(is_value, others))
        return not (label or first.startswith("#") and first in MISSING)

    def values(self, row: list[str]) -> list[str]:
        """Return what a row has in the columns of numbers."""
        return [row[i] for i in self.numeric if i < len(row) and row[i] not in MISSING]

    def is_row(self, row: list[str]) -> bool:
        """Say whether a line is surely a row: it has values, and no words, where numbers belong."""
        values = self.values(row)
        long = len(row) > max(self.numeric, default=0)
        others = [cell for cell in values if not is_value(cell)]
        return long and len(others) < len(values) and not any(map(is_word, others))

    def names(self, line: str) -> list[str]:
        """Split a line as a header, which is often typed with other separators than the rows."""
        bare = re.sub(r"^\s*(#+(?! of |\s*[,;|])|% )", "", line)
        if self.sep == " " or bare != line:
            bare = re.sub(_LABEL, "", bare)
        ways = [split(bare, self.sep)]
        if ways[0] and (bare != line or self.sep == " "):
            ways += [re.split(gap, bare.strip()) for gap in (r"\s\s+|\t", r", *", r"\s+")]
        ways.sort(key=lambda row: any(cell.endswith(",") for cell in row))
        return next((row for row in ways if len(row) == self.span), ways[0])

    def _keys(self, guessed: bool) -> list[str | int]:
        heading, row = self.lines.get(self.header, ""), self.rows[self.first]
        names = self.names(heading) if self.header else [""] * self.span
        if not 0 < len(names) <= MAX_COLUMNS:
            raise ValueError(
                f"there are {len(names)} columns, and there must be 1 to {MAX_COLUMNS}. Check "
                "header=, and that each line is one row."
            )
        if guessed and any(map(is_value, names)) and not self._is_asked(names):
            self._doubt(self.header, "the header, though it holds numbers")
        # R (in quotes) and pandas (under a blank) write row names with no heading.
        start = self.lines[self.first][0]
        blank = start != " " and heading[: len(row[0]) + 1].isspace()
        if len(row) == len(names) + 1 and (blank or heading[:1] == start == '"'):
            names = ["", *names]
        repeated = {name for name in names if name and names.count(name) > 1}
        return [
            f"{name} ({names[: i + 1].count(name)})" if name in repeated else name or i
            for i, name in enumerate(names)
        ]

    def _is_asked(self, row: list[str]) -> bool:
        return bool(self._wanted) and all(find(name, row) for name in self._wanted)

    def _find_header(self) -> int:
        """Return the best line of names above the first sure row, or 0."""
        sure = [n for n, row in self.rows.items() if self.is_row(row)]
        sure = [n for n in sure if not self.rows[n][0].startswith("#")] or sure or [len(self.lines)]
        # Settings such as "Gain,20" can pass for rows, so look past them for the names asked for.
        words = sorted(set(range(1, sure[-1])) - set(sure[1:]))
        above = {n: row for n in words if (row := self.names(self.lines[n]))}
        asked = [
            n for n, row in above.items() if self._is_asked(row) and not self._is_prose(n, row)
        ]
        asked = [n for n in asked if n in self.rows or len(above[n]) == self.span]
        first = next(n for n in sure if n >= min(asked, default=0))
        if first in asked:
            return first
        above = {n: row for n, row in above.items() if n < first}

        # A comment is the header only where nothing but units comes between it and the rows.
        last = max((n for n, row in above.items() if not is_units(row)), default=0)
        ranks = {
            n: (n in asked, n in self.rows, len(row) >= self.width, not any(map(is_value, row)))
            for n, row in above.items()
            if n in asked or self._is_heading(n, row, last)
        }
        if not ranks:
            return first if self._is_numbered_header(first) else 0

        # Of equals take the last, and climb from the units to the names.
        at = max(ranks, key=lambda n: (ranks[n], n))
        for up in sorted((n for n in ranks if n < at and ranks[n] == ranks[at]), reverse=True):
            if not self._is_under(at, up, above):
                break
            at = up
        rivals = [n for n, row in above.items() if n < at and len(row) == self.span]
        if at not in self.rows and (at < last or rivals and not asked):
            self._doubt(at, "the header, though another comment could be")
        return at

    def _doubt(self, n: int, role: str) -> None:
        self.doubts.append(
            f"line {n}, {self.lines[n][:60]!r}, was taken for {role}. If that is wrong, pass "
            "header=, or correct the line."
        )

    def _is_prose(self, n: int, row: list[str]) -> bool:
        """Say whether these cells are the words of a sentence."""
        return bool(_PROSE.search(self.lines[n])) and not any(" " in cell for cell in row)

    def _is_heading(self, n: int, row: list[str], last: int) -> bool:
        over = self.values(row) if len(row) == self.span else row
        setting = row[0].endswith(":") and not row[-1].endswith(":")
        if setting or all(map(is_value, over)) or self._is_prose(n, row):
            return False
        if n not in self.rows or re.match(_LABEL, self.lines[n]):
            return n >= last and len(row) == self.span and not any(map(is_value, row))
        # A line of too few names is a faulty header if the rows come straight after it.
        return filled(row) >= self.width or n >= last and (filled(row) > 1 or '"' in self.lines[n])

    def _is_numbered_header(self, n: int) -> bool:
        """Say whether a line of values is a header: of years, or the 0, 1, 2 that pandas writes."""
        row, below = self.rows.get(n) or [""], self.rows.get(n + 1, [])
        years, more = (sum(bool(re.fullmatch(r"(19|20)\d\d", c)) for c in r) for r in (row, below))
        return is_word(row[0]) and years > 1 and not more or row[:3] == ["", "0", "1"]

    def _is_under(self, at: int, up: int, above: dict[int, list[str]]) -> bool:
        """Say whether line ``at`` is under the names in line ``up``, or is names under a title."""
        if is_units(above[at]) or self._is_faulty_row(above[at]) and at == up + 1:
            return True
        step = 1 if any(n + 1 in above for n in above) or at + 1 in self.rows else 2
        if at - up > step or up - step in above or at not in self.rows or self.sep == " ":
            return False
        if all(" " in cell for cell in above[up] if cell):
            self._doubt(up, "a title")
            return False
        return True

    def _is_faulty_row(self, row: list[str]) -> bool:
        return any(_NON_DETECT.fullmatch(c) or is_numeric(c) for c in self.values(row))

    def _first_row(self) -> int:
        """Return the line of the first row, past any units under the header."""
        for n, row in self.rows.items():
            if n <= self.header or not row:
                continue
            values, cells = self.values(row), [cell for cell in row if cell not in MISSING]
            if not self.header:
                titled = any(map(is_word, values)) and not any(map(is_value, values))
                if self.is_row(row) or filled(row) >= self.width and not titled:
                    return n
            elif any(map(is_value, values)) or cells and not values:
                return n
            elif not is_units(row):
                # Different words where numbers belong, and no label, are units that we do not know.
                if self._is_faulty_row(row) or len(set(values)) < max(len(cells), 2):
                    return n
                self._doubt(n, "units")
        raise ValueError("there are no rows of numbers under the header. Pass header=.")
