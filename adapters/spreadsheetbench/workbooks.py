"""Reads the cells at an answer position, and compares them by the benchmark's rules."""

import datetime
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.cell import ERROR_CODES
from openpyxl.utils import range_boundaries

from envlab.core.errors import InputError

Cells = dict[str, dict[str, Any]]  # by sheet, then by coordinate; empty cells are left out

EPOCH = datetime.datetime(1899, 12, 30)
AREA = r"\$?[A-Z]{1,3}\$?\d+(?::\$?[A-Z]{0,3}\$?\d+)?|[A-Z]{1,3}:[A-Z]{1,3}|\d+:\d+"
# The quotes around a sheet's name are often unbalanced, and the name may hold a comma.
PART = re.compile(rf"(?:({AREA})|(?:([^!]+)!)+?['\s]*({AREA}))['\s]*(?:,['\s]*|$)", re.IGNORECASE)
PREVIEW_ROWS, PREVIEW_LINE, PREVIEW = 5, 300, 3000

warnings.filterwarnings("ignore", module="openpyxl")  # about features that it does not read


def load(path: Path) -> Any:
    """Open a workbook file, or raise `InputError`."""
    try:
        return parse(path.read_bytes())
    except Exception as error:  # openpyxl raises whatever its parsers do
        raise InputError(f"Cannot read the workbook {path}: {error}. Unpack it again.") from error


def parse(workbook: bytes) -> Any:
    """Open a workbook's bytes, with values in place of formulas."""
    return openpyxl.load_workbook(io.BytesIO(workbook), data_only=True)


def areas(position: str, gold: Any) -> list[tuple[str, str]]:
    """Return each sheet and range. With no sheet named, it is the gold workbook's first."""
    found = []
    for part in _parts(position):
        sheet = _sheet(part[2].strip("'"), gold.sheetnames) if part[2] else gold.sheetnames[0]
        area = (part[1] or part[3]).upper().replace("$", "")
        found.append((sheet, re.sub(r"^([A-Z]+)(\d+):(\d+)$", r"\1\2:\1\3", area)))
    return found


def spelled(position: str, gold: Any) -> str:
    """Return a position as the policy is told it: as it stands, unless it misspells a sheet."""
    where = areas(position, gold)
    named = (part[2].strip("'") for part in _parts(position) if part[2])
    if all(name in gold for name in named):
        return position
    return ",".join(f"'{sheet}'!{area}" for sheet, area in where)


def cells(workbook: Any, where: list[tuple[str, str]]) -> Cells:
    """Return the values in these ranges."""
    found: Cells = {}
    for name, area in where:
        # LibreOffice saves a first sheet named SHEET1 as "SHEET1 -1".
        if title := next((t for t in (name, f"{name} -1") if t in workbook.sheetnames), None):
            left, top, right, bottom = range_boundaries(area)
            rows = workbook[title].iter_rows(top, bottom, left, right)
            filled = {
                c.coordinate: c.value for row in rows for c in row if c.value not in ("", None)
            }
            found[name] = found.get(name, {}) | filled
    return found


def same(one: Cells, other: Cells) -> bool:
    """Return whether two sets of cells are equal by the benchmark's rules."""

    def plain(found: Cells) -> Cells:
        return {name: {at: _plain(v) for at, v in sheet.items()} for name, sheet in found.items()}

    return plain(one) == plain(other)


def uncomputed(path: Path, where: list[tuple[str, str]]) -> set[tuple[str, str]]:
    """Return the sheet and coordinate of each formula for which a workbook stores no value."""
    values = load(path)
    found = set()
    for name, sheet in cells(openpyxl.load_workbook(io.BytesIO(path.read_bytes())), where).items():
        for at in sheet:
            cell = values[name][at]
            if cell.value is None and cell.data_type == "n":  # a stored "" has the type of text
                found.add((name, at))
    return found


def miscomputed(stored: Cells, computed: Cells, unknown: set[tuple[str, str]]) -> str | None:
    """Return a cell whose computed value is not the stored one, or for lack of that an error."""
    for name, sheet in stored.items():
        results = computed.get(name, {})
        for at in sheet | results:
            if (name, at) in unknown:
                wrong = results.get(at) in ERROR_CODES
            else:
                wrong = _plain(results.get(at)) != _plain(sheet.get(at))
            if wrong:
                return f"{name}!{at}"
    return None


def preview(workbook: Any) -> str:
    """Return the first rows of each sheet, with the coordinates that instructions speak of."""
    lines = []
    for sheet in workbook.worksheets:
        lines.append(f"Sheet {sheet.title!r}, {sheet.dimensions}:")
        for row in sheet.iter_rows(max_row=min(PREVIEW_ROWS, sheet.max_row)):
            filled = (f"{c.coordinate}={c.value}" for c in row if c.value is not None)
            lines += filter(None, [" | ".join(filled)[:PREVIEW_LINE]])
    return "\n".join(lines)[:PREVIEW]


def _parts(position: str) -> Iterator[re.Match[str]]:
    rest = re.sub(r"\s*[:\uff1a]\s*", ":", position).strip("' ")
    while part := PART.match(rest):
        yield part
        if not (rest := rest[part.end() :]):
            return
    raise InputError(f"{position!r} is no answer position, such as Sheet1!A1:B9.")


def _sheet(name: str, sheets: list[str]) -> str:
    """Return the one sheet that a name can mean. A few published positions misspell theirs."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text.lower())

    for meant in (
        [sheet for sheet in sheets if sheet == name],
        [sheet for sheet in sheets if letters(sheet) == letters(name)],
        [sheet for sheet in sheets if sheet.partition(",")[0] == name],
        sheets,
    ):
        if len(meant) == 1:
            return meant[0]
    raise InputError(f"The answer workbook has no sheet {name!r}.")


def _plain(value: Any) -> Any:
    """Round numbers, also as text, to two places, dates to a day, and times to a minute."""
    if isinstance(value, datetime.datetime):
        return float(round((value - EPOCH) / datetime.timedelta(days=1)))
    if isinstance(value, datetime.time):
        return str(value)[:-3]
    with suppress(TypeError, ValueError):
        return round(float(value), 2)
    return value
