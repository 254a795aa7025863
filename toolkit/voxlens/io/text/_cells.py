"""Rows of text, cell by cell: slow, but it forgives what people type and can name the line."""

import csv
import re
from collections.abc import Iterator

import numpy as np

BLANKS = " "  # as a delimiter: any run of spaces and tabs, no-break and other spaces included
MISSING = ["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]
TEXT = np.dtype(np.dtypes.StringDType())

# As in #DIV/0!, #NAME?, #WERT!, the translations of #N/A, and a column that was too narrow.
SHEET_ERROR = re.compile(r"#([^a-z]+[!?]|NV|N/[A-Z]|##+)")
INTEGER = re.compile(r"[+-]?[0-9]{1,20}")
_NUMBER = r"[+-]?(?:(?:[0-9]+(?:{0}[0-9]*)?|{0}[0-9]+)(?:e[+-]?[0-9]+)?|nan|inf|infinity)"
NUMBER = {mark: re.compile(_NUMBER.format(re.escape(mark)), re.IGNORECASE) for mark in ".,"}
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([,.'\s])\d{3}(\1\d{3})*(?!\1)[.,]\d+")
_GROUPED_DIGITS = re.compile(r"[+-]?[1-9]\d{0,2}(\s\d{3})+([.,]\d+)?")

# A leading apostrophe keeps a spreadsheet from running text as a formula or making it a number.
FORMULA = r"[=+\-@\t\r]"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = rf"{_MONTH}[ \-]?[0-9]+|[0-9]+[ \-]?{_MONTH}"
_VALUE = rf"([$(.]?[0-9][0-9.,:/%()e +\-]*(am|pm)?|true|false|{_DATE})$"
# Apostrophes that the text has of its own get one more, so that reading removes only ours.
_RISKY_NAME = re.compile(rf"'*\s*({FORMULA}|{_VALUE})", re.IGNORECASE)


class BadLine(ValueError):
    """A fault in the block being parsed. `index` counts its lines from 0."""

    def __init__(self, index: int, cause: str) -> None:
        super().__init__(index, cause)
        self.index, self.cause = index, cause


def is_number(cell: str) -> bool:
    return any(pattern.fullmatch(cell) for pattern in NUMBER.values())


def is_comment(line: str) -> bool:
    """Whether a line is a comment, and not a row that starts with an error such as #DIV/0!."""
    if not line.lstrip().startswith(("#", "//")) or line.startswith("#N/A"):
        return False
    first, *rest = re.split(r"([,;|]|\s+)", line.strip())
    is_row = rest[:1] in ([","], [";"], ["|"]) or sum(map(is_value, filter(None, rest))) >= 2
    return not (is_row and SHEET_ERROR.fullmatch(first))


def is_value(cell: str) -> bool:
    """Whether the cell could be in a column of numbers, unlike a title or a header."""
    return is_number(cell) or cell in MISSING or bool(SHEET_ERROR.fullmatch(cell))


def has_thousands(cell: str) -> bool:
    return bool(_THOUSANDS.fullmatch(cell)) and not is_number(cell)


def refuse_thousands(cell: str, index: int) -> None:
    if has_thousands(cell):
        raise BadLine(index, f"{cell[:40]!r} has thousands separators; save numbers without them")


def decode(line: bytes, index: int) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError as error:
        byte = line[error.start]
        raise BadLine(index, f"byte {byte:#x} is not UTF-8; save the file as UTF-8") from None


def split(line: str, delimiter: str) -> list[str]:
    """The cells of one line."""
    try:
        return [cell for _, cells in rows([line], delimiter, strict=False) for cell in cells]
    except BadLine:
        return [line]


def rows(lines: list[str], delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not blank, with the index of its first line."""
    if delimiter == BLANKS:
        lines = [_plain_blanks(line) + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    index = 0
    try:
        for cells in reader:
            # An open quote swallows every line after it, and with them their points.
            swallowed = strict and reader.line_num - index > 1
            if swallowed and sum(line.count('"') for line in lines[index : reader.line_num]) % 2:
                raise BadLine(index, "a quote is never closed")
            # Word processors and web pages write a true minus sign.
            cells = [_ascii_minus(cell.strip()) for cell in cells]
            if any(cells):
                yield index, cells
            index = reader.line_num
    except csv.Error as error:
        raise BadLine(index, f"a quote is never closed, or a cell is too long ({error})") from None


def _plain_blanks(line: str) -> str:
    """The line with ordinary spaces between its cells.

    Text pasted from a page has no-break spaces there. In a line that also has ordinary spaces,
    though, a no-break space may hold together a name or a number's thousands.
    """
    line = line.replace("\t", " ").strip()
    if line.isascii() or '"' in line:
        return line
    if " " not in line:
        return " ".join(line.split())
    cells = []
    for cell in map(str.strip, line.split(" ")):
        are_numbers = all(is_number(_ascii_minus(word)) for word in cell.split())
        cells += cell.split() if are_numbers and not _GROUPED_DIGITS.fullmatch(cell) else [cell]
    return " ".join(cells)


def first_non_number(cells: list[str], decimal: str) -> int | None:
    matches = NUMBER[decimal].fullmatch
    return next((i for i, c in enumerate(cells) if not matches(c) and c not in MISSING), None)


def to_numbers(cells: list[str], decimal: str) -> np.ndarray:
    """Integers where all the cells are and fit 64 bits, else floats, with NaN for missing ones."""
    if all(map(INTEGER.fullmatch, cells)):
        values = list(map(int, cells))
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(values) and max(values) <= np.iinfo(dtype).max:
                return np.array(values, dtype)
    return np.array([np.nan if c in MISSING else float(c.replace(decimal, ".")) for c in cells])


def _ascii_minus(cell: str) -> str:
    return "-" + cell[1:] if cell[:1] == "\N{MINUS SIGN}" and is_number(cell[1:]) else cell


def escape(name: str) -> str:
    return f"'{name}" if _RISKY_NAME.match(name) else name


def unescape(name: str) -> str:
    return name[1:] if name.startswith("'") and _RISKY_NAME.match(name) else name
