"""Read a manifest or a file of labels as people and spreadsheets save them. Every cell stays text."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray
from facescale.sources.decoding import has_image_name
from facescale.store.location import Location

PARQUET = (".parquet", ".pq")
SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".lst", *PARQUET)

_OTHER_NAMES = {
    "path": ("filepath", "imagepath", "imgpath", "filename", "file", "image", "imageid", "imagename", "paths"),
    "label": ("labels", "person", "identity", "subject"),
}
_DELIMITERS = "\t;,|"
_PREAMBLE = 50  # lines that may come before the header
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_EMPTY = {"", "na", "n/a", "#n/a", "null", "none", "-"}


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()


@dataclass(frozen=True)
class Table:
    file: Location
    columns: dict[str, Sequence[str]]  # by their headings, in lower case and without spaces or punctuation
    lines: Sequence[int]
    headings: dict[str, str]  # as they were written
    unit: str

    def place(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]:,} of {self.file}"

    def numbers(self, names: Sequence[str]) -> FloatArray:
        """These columns as (row, column), with NaN for an empty cell. The decimal mark is a point or a comma."""
        cells = [cell for name in names for cell in self.columns[name]]
        commas = [number for number, cell in enumerate(cells) if "," in cell]
        if commas and (any("." in cell for cell in cells) or all(_THOUSANDS.fullmatch(cells[n]) for n in commas)):
            raise InputError(
                f"Cannot tell whether the comma in {cells[commas[0]]}, on {self.place(commas[0] % len(self.lines))}, "
                "marks decimals or thousands. Save the numbers with a decimal point and no thousands separator."
            )
        values = np.empty(len(cells))
        for number, cell in enumerate(cells):
            try:
                values[number] = np.nan if cell.lower() in _EMPTY else float(cell.replace(",", ".").replace("−", "-"))
            except ValueError:
                column, row = divmod(number, len(self.lines))
                raise InputError(
                    f"{self.headings[names[column]]} is {cell!r} on {self.place(row)}. Give a number."
                ) from None
        return values.reshape(len(names), -1).T


def read_table(file: Location, keys: Sequence[str] = ("path",)) -> Table:
    """A table with one of the columns in `keys`. Without a header, its columns are `path` and `label`."""
    headings, columns, lines = _parquet(file) if file.suffix in PARQUET else _text(file, keys)
    names = _names(headings)
    if twice := next((name for name in names if name and names.count(name) > 1), None):
        found = " and ".join(repr(heading) for heading, name in zip(headings, names, strict=True) if name == twice)
        raise InputError(f"{file} has more than one column for {twice}: {found}. Rename all but one.")
    if not set(keys) & set(names):
        raise InputError(f"{file} has no column named {' or '.join(keys)}, only {', '.join(headings):.200}. Add one.")
    if not lines:
        raise InputError(f"{file} lists no faces. Add a row for each.")
    written, unit = dict(zip(names, headings, strict=True)), "row" if file.suffix in PARQUET else "line"
    return Table(file, dict(zip(names, columns, strict=True)), lines, written, unit)


def _names(headings: Sequence[str]) -> list[str]:
    names = list(map(_key, headings))
    for name, others in _OTHER_NAMES.items():
        if name not in names:
            names = [name if found in others else found for found in names]
    return names


_Read = tuple[list[str], list[Sequence[str]], Sequence[int]]


def _parquet(file: Location) -> _Read:
    from pyarrow import parquet

    try:
        whole = not file.is_folder()
        table = parquet.read_table(
            pa.BufferReader(file.read()) if whole else file.path, filesystem=None if whole else file.fs
        )
        table = table.select([n for n, kind in enumerate(table.schema.types) if _is_text_or_number(kind)])
        columns = [[(cell or "").strip() for cell in column.cast(pa.string()).to_pylist()] for column in table.columns]
    except pa.ArrowException as error:
        raise InputError(f"Cannot read {file} as Parquet: {str(error).rstrip('.')}. Save it again.") from error
    return table.column_names, list(columns), range(1, len(table) + 1)


def _is_text_or_number(kind: pa.DataType) -> bool:
    return not (pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _rows(lines: Iterator[str] | list[str], delimiter: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _start(file: Location, lines: list[str], keys: Sequence[str]) -> tuple[int, str, list[str] | None]:
    """The number of the table's first line, its delimiter, and its header if it has one."""
    for number, line in enumerate(lines):
        splits = {mark: [cell.strip() for cell in next(_rows([line], mark), [])] for mark in _DELIMITERS}
        for mark, cells in sorted(splits.items(), key=lambda split: -len(split[1])):
            # A title of one word, such as "Image", is followed by wider rows.
            if set(keys) & set(_names(cells)) and (len(cells) > 1 or not _is_title(lines[number + 1 :], keys)):
                return number, mark, cells
        for mark, cells in (*splits.items(), (" ", line.split())):
            if len(cells) > 1 and has_image_name(cells[0]):
                return number, mark, None
        if has_image_name(line.strip().strip('"')) and not line.startswith("#"):
            if found := next((cells for cells in splits.values() if len(cells) > 1), None):
                raise InputError(f"{file} has rows such as {found}, and no header that names `path`. Add one.")
            return number, "\t", None
    raise InputError(
        f"{file} has no column named {' or '.join(keys)}, and its lines do not begin with the paths of images. "
        f"Give it a header such as {keys[0]},label."
    )


def _is_title(later: list[str], keys: Sequence[str]) -> bool:
    return any(len(cells := re.split(r"[\t;,|]", line)) > 1 and set(keys) & set(_names(cells)) for line in later)


def _text(file: Location, keys: Sequence[str]) -> _Read:
    try:
        stream = io.StringIO(file.read().decode("utf-8-sig"), newline="")
    except UnicodeDecodeError as error:
        raise InputError(f"{file} is not UTF-8 text. Save it as CSV UTF-8.") from error
    first = list(itertools.islice(stream, _PREAMBLE))
    rows, lines, start = [], [], 0
    try:
        start, delimiter, header = _start(file, first, keys)
        if header is None:  # only a title may be passed over, and never a face
            start = next((n for n in range(start) if delimiter in first[n].strip().strip(delimiter + " ")), start)
            start += _is_heading(first[start], delimiter)
        headings = header or ["path", "label"]
        reader = _rows(itertools.chain(first[start:], stream), delimiter)
        for found in reader:
            cells, line = [cell.rstrip("\0").strip() for cell in found], start + reader.line_num  # type: ignore[attr-defined]
            if not any(cells) or cells == header or (cells[0].startswith("#") and not any(map(has_image_name, cells))):
                continue
            if any(cells[len(headings) :]):
                way = "Put quotes around a cell that holds the separator" if header else "Add a header to name them"
                raise InputError(f"Line {line:,} of {file} has more than {len(headings)} cells. {way}.")
            rows.append(cells[: len(headings)] + [""] * (len(headings) - len(cells)))
            lines.append(line)
    except csv.Error as error:
        raise InputError(f"Cannot read {file} as a table: {error}. Check its quotation marks.") from error
    columns: list[Sequence[str]] = list(zip(*rows, strict=True))
    for name, column in zip(_names(headings), columns, strict=False):
        if name in ("path", "id", "label") and (bad := [n for n, cell in enumerate(column) if "\n" in cell]):
            raise InputError(f"The {name} that ends on line {lines[bad[0]]:,} of {file} spans lines. Check its quotes.")
    if header is None and not any(columns[1]):
        return headings[:1], columns[:1], lines
    return headings, columns, lines


def _is_heading(line: str, delimiter: str) -> bool:
    """Whether a line above the first image is words, such as a header in another language, and no path."""
    return not re.search(r"[/\\]|\.\w|\d$", line.split(delimiter)[0].strip()) and not has_image_name(line.strip())
