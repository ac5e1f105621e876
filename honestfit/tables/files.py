"""Turn a file into text that has one row of its table on each line."""

import io
import re
import zipfile
from pathlib import Path

import pandas as pd

from honestfit.tables.cells import TWO_READINGS, is_value

MAX_BYTES = 500_000_000
# A table has too few words to tell rare encodings from these.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1250"]
_ENCODINGS += ["cp1251", "cp1252", "cp1253", "cp1254", "cp1257", "cp932", "cp949", "gb18030"]
_ZIP, _OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_UNSAVED_FORMULA = rb'<c r="(\w+)"(?![^>]*t="str")[^>]*><f[^>]*>[^<]*</f>(?:<v ?/>|<v></v>)?</c>'
# A quoted cell may wrap, but not onto a line of numbers: that is a quote left open, or a ditto.
_QUOTED = r'(?<![^\n,;\t| ])"(?!\n)(?:[^"\n]|""|\n(?![^"\n]*[,;\t]-?\d))*+"(?![^\n,;\t| ])'


def read_text(file: Path, sheet: int | str, encoding: str | None) -> tuple[str, str | None]:
    """Return the text, and its separator if the file states one."""
    import chardet

    if file.stat().st_size > MAX_BYTES:
        raise ValueError(f"the limit is {MAX_BYTES / 1e6:g} MB. Save only the columns you need.")
    data = file.read_bytes()
    if data.startswith((_ZIP, _OLD_EXCEL)):
        return _sheet_text(data, sheet), "\t"
    data = data.removesuffix(b"\x1a")  # DOS's end of file
    encoding = encoding or chardet.detect(data, include_encodings=_ENCODINGS)["encoding"]
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding or "").read().removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        kind = encoding or "any usual encoding"
        raise ValueError(f"this is not text in {kind}. Pass encoding=, or save as CSV.") from None
    if "\0" in text:  # a logger's padding, at which pandas would cut a cell short
        text = text.replace("\0", "")
    if '"' in text and _has_open_quote(text):
        text = re.sub(f"(?:{_QUOTED}|.)+", _unwrap, text)
    stated = re.match(r'"?sep=([,;\t|]).*', text)  # Excel's convention
    return (text[stated.end() :], stated[1]) if stated else (text, None)


def _has_open_quote(text: str) -> bool:
    quotes_and_newlines = text.encode().translate(None, bytes(set(range(256)) - set(b'"\n')))
    return b'"' in quotes_and_newlines.replace(b'""', b"")


def _unwrap(row: re.Match[str]) -> str:
    """Move a row's line breaks to its end, so that later lines keep their numbers."""
    return row[0].replace("\n", " ") + "\n" * row[0].count("\n")


def _sheet_text(data: bytes, sheet: int | str) -> str:
    from python_calamine import CalamineError, SheetVisibleEnum

    try:
        with pd.ExcelFile(io.BytesIO(data), engine="calamine") as book:
            shown = {
                s.name: s.visible == SheetVisibleEnum.Visible for s in book.book.sheets_metadata
            }
            names = [name for name in book.sheet_names if shown[name]]
            if sheet not in [*book.sheet_names, *range(len(names))]:
                raise ValueError(f"there is no sheet {sheet!r}, only {names}.")
            name = sheet if isinstance(sheet, str) else names[sheet]
            cells = pd.read_excel(book, name, header=None, dtype=object, na_filter=False)
        # pandas shows such a formula as an empty cell. Scripts write them, and number sheets so.
        part = f"xl/worksheets/sheet{list(shown).index(name) + 1}.xml"
        xml = zipfile.Path(io.BytesIO(data), part) if data.startswith(_ZIP) else None
        unsaved = xml and xml.exists() and re.search(_UNSAVED_FORMULA, xml.read_bytes())
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"this is no readable workbook ({error}). Save it again.") from None
    if unsaved:
        raise ValueError(
            f"cell {unsaved[1].decode()} is a formula with no saved value. "
            "Open the workbook in a spreadsheet program, and save it."
        )
    rows = [list(map(cell_text, row)) for row in cells.to_numpy()]
    if not any(is_value(cell) for row in rows for cell in row):
        raise ValueError(f"sheet {name!r} has no numbers. Pass sheet=, one of {names}.")
    return "\n".join(map("\t".join, rows))


def cell_text(cell: object) -> str:
    """Write a cell on one line, and the number 1.234 so that it has only one reading."""
    if isinstance(cell, str):
        return " ".join(cell.replace('"', "″").split())
    return f"{cell}0" if re.fullmatch(TWO_READINGS, str(cell)) else str(cell)
