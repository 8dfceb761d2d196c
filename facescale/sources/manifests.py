"""What a table says of faces: their paths, ids, labels, boxes and landmarks."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from facescale.errors import InputError
from facescale.kernels.arrays import FloatArray, IndexArray
from facescale.sources.folders import list_named
from facescale.sources.geometry import POINTS
from facescale.sources.labels import composed
from facescale.sources.listing import Listing
from facescale.sources.tables import Table, read_table
from facescale.store.location import Location

_LANDMARKS = {  # the documented name, and what else a heading may say before its x or y
    "left_eye": "lefteye|eyeleft|leye",
    "right_eye": "righteye|eyeright|reye",
    "nose": "nose|nosetip",
    "mouth_left": "mouthleft|leftmouth",
    "mouth_right": "mouthright|rightmouth",
}
_BOXES = (  # two edges, and then either the size or the other two edges
    (("x|x1|left|xmin", "y|y1|top|ymin", "width|w", "height|h"), True),
    (("x1|left|xmin", "y1|top|ymin", "x2|right|xmax", "y2|bottom|ymax"), False),
)


def _column(table: Table, pattern: str) -> str | None:
    return next((name for name in table.columns if re.fullmatch(pattern, name)), None)


def marks_in(table: Table) -> dict[str, FloatArray]:
    """The numbers for each alignment that the table allows, best first."""
    wanted = {
        f"{name}_{axis}": _column(table, f"({pattern})(center|centre|corner)?{axis}")
        for name, pattern in _LANDMARKS.items()
        for axis in "xy"
    }
    found = list(wanted.values())
    count = found.index(None) if None in found else len(found)
    ways = [way for way, points in POINTS.items() if 2 * points <= count]
    if any(found) and (not ways or count % 2):
        raise InputError(f"{table.file} has some landmarks, but no {list(wanted)[count]}. Add that column.")
    marks = {}
    if ways:
        points = table.numbers([str(name) for name in found[: 2 * POINTS[ways[0]]]])
        marks = {way: points[:, : 2 * POINTS[way]] for way in ways}
    # Where there are corners too, a width and a height are those of the whole image.
    for patterns, sized in reversed(_BOXES):
        names = [_column(table, f"(b?box|face)?({pattern})") for pattern in patterns]
        if all(names):
            box = table.numbers([str(name) for name in names])
            return marks | {"box": box + np.c_[0 * box[:, :2], box[:, :2]] * sized}
    if names := [name for name in table.columns if re.fullmatch(r"(b?box|face)?(x|x1|xmin|left)", name)]:
        raise InputError(
            f"{table.file} has {table.headings[names[0]]}, but no whole face box. Give x, y, width and height."
        )
    return marks


def _path(cell: str) -> str:
    return cell if "://" in cell else posixpath.normpath(cell.replace("\\", "/"))


def _filled(table: Table, name: str) -> Sequence[str]:
    cells = table.columns[name]
    if "" in cells:
        raise InputError(f"There is no {name} on {table.place(cells.index(''))}. Fill it in, or remove the row.")
    return cells


def _labels(table: Table) -> list[str] | None:
    return [composed(cell) for cell in table.columns["label"]] if "label" in table.columns else None


def _numbered(paths: list[str]) -> list[str]:
    """The second face in one image is `path#2`."""
    seen: Counter[str] = Counter()
    ids = []
    for path in paths:
        seen[path] += 1
        ids.append(path if seen[path] == 1 else f"{path}#{seen[path]}")
    return ids


def _check_distinct(table: Table, name: str, values: Sequence[str]) -> None:
    if len(set(values)) < len(values):
        rows: dict[str, int] = {}
        row = next(row for row, value in enumerate(values) if rows.setdefault(value, row) != row)
        raise InputError(
            f"The {name} {values[row]} on {table.place(row)} is also on {table.unit} "
            f"{table.lines[rows[values[row]]]:,}. Remove one, or give each face its own value in a column named id."
        )


def list_manifest(file: Location) -> Listing:
    table = read_table(file)
    folder, paths = file.parent, [_path(cell) for cell in _filled(table, "path")]
    if urls := [row for row, path in enumerate(paths) if "://" in path]:
        folder, paths = _shared_folder(table, paths, urls[0])
    listing, marks = list_named(file, folder, paths), marks_in(table)
    ids = list(_filled(table, "id")) if "id" in table.columns else _numbered(listing.paths) if marks else listing.paths
    _check_distinct(table, "id" if "id" in table.columns else "path", ids)
    return replace(listing, ids=ids, labels=_labels(table), marks=marks)


def _shared_folder(table: Table, urls: list[str], first: int) -> tuple[Location, list[str]]:
    """The bucket or host that all the URLs name, and their paths in it."""
    root = "/".join(urls[first].split("/")[:3]) + "/"
    if (row := next((row for row, url in enumerate(urls) if not url.startswith(root)), None)) is not None:
        raise InputError(f"The path on {table.place(row)} lies elsewhere than the URL before it. Split the manifest.")
    return Location.of(root), [url[len(root) :] for url in urls]


def _rows_for(ids: Sequence[str], keys: Sequence[str], table: Table) -> list[list[int]]:
    """The rows that name each face: by its whole path, by a longer or a shorter end of it, or by its stem."""
    whole: dict[str, list[int]] = {}
    for row, key in enumerate(keys):
        whole.setdefault(composed(_path(key)), []).append(row)
    longer: dict[str, list[str]] = {}
    for key in whole if any(composed(path) not in whole for path in ids) else ():
        for slash in re.finditer("/", key):
            longer.setdefault(key[slash.end() :], []).append(key)
    owners: dict[str, str] = {}
    found = []
    for path in map(composed, ids):
        parts = path.split("/")
        ends = ["/".join(parts[start:]) for start in range(len(parts))]
        ends += [posixpath.splitext(end)[0] for end in ends]
        names = [path] if path in whole else longer.get(path) or [end for end in ends if end in whole][:1]
        if not names:
            raise InputError(f"{table.file} has no row for {path}. Add one; its label may be empty.")
        if len(names) > 1 or owners.setdefault(names[0], path) != path:
            raise InputError(f"Cannot tell which row of {table.file} is for {path}. Give each face's whole id.")
        found.append(whole[names[0]])
    return found


def _matched(file: Location, ids: Sequence[str]) -> tuple[Table, list[list[int]]]:
    table = read_table(file, ("path", "id"))
    return table, _rows_for(ids, _filled(table, "path" if "path" in table.columns else "id"), table)


def _one_label_each(table: Table, rows: list[list[int]]) -> list[str]:
    if (labels := _labels(table)) is None:
        raise InputError(f"{table.file} has no column named label. Add one.")
    for first, *others in rows:
        if other := next((row for row in others if labels[row] != labels[first]), None):
            raise InputError(
                f"The face on {table.place(other)} has another label on {table.unit} {table.lines[first]:,}. Keep one."
            )
    return [labels[row[0]] for row in rows]


def labels_from(file: Location, ids: Sequence[str]) -> list[str]:
    """The label that a table gives each face."""
    return _one_label_each(*_matched(file, ids))


def described(listing: Listing, file: Location) -> Listing:
    """The images with the labels that a table gives them, and with its boxes and landmarks if it has any."""
    table, rows = _matched(file, listing.ids or listing.paths)
    if listing.ids or not (marks := marks_in(table)):
        return replace(listing, labels=_one_label_each(table, rows))
    images: IndexArray = np.repeat(np.arange(len(rows)), [len(faces) for faces in rows])
    faces, labels = np.concatenate(rows), _labels(table)
    paths = [listing.paths[image] for image in images]
    return replace(
        listing,
        paths=paths,
        entries=listing.entries[images],
        ids=_numbered(paths),
        labels=labels and [labels[face] for face in faces],
        marks={way: numbers[faces] for way, numbers in marks.items()},
    )
