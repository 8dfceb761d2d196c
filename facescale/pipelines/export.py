"""Write faces as a folder of PNG files named after their ids."""

import json
import posixpath
import re
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from facescale.kernels.arrays import GreyArray, Size, runs, transposed
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces, Reader, chroma_of
from facescale.sources.folders import has_image_name
from facescale.store.checks import checksum, fingerprint
from facescale.store.location import Location
from facescale.store.output import Output
from facescale.store.png import png_files
from facescale.store.record import MARKERS, RECORD_FILES, Record, new_record

# What some file system forbids or hides, and `%` so that two ids never meet.
_UNSAFE = re.compile(r'[\x00-\x1f<>:"\\|?*%]|^\.|[. ]$|^(?i:(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).)')
_LONGEST = 200  # bytes in one name
_RUN = 64  # faces that are compressed together


def _safe(name: str) -> str:
    name = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", name) or "%"
    if len(name.encode()) > _LONGEST:
        return f"{name.encode()[: _LONGEST - 17].decode(errors='ignore')}-{checksum(name.encode())}"
    return name


def _folded(path: str) -> str:
    """Names that are equal when folded are one file on macOS and Windows."""
    return unicodedata.normalize("NFC", path).casefold()


def file_names(ids: Sequence[str]) -> list[str]:
    """A distinct relative path for each id, which cannot lead out of the folder."""
    stems = ["/".join(map(_safe, (posixpath.splitext(i)[0] if has_image_name(i) else i).split("/"))) for i in ids]
    taken, copies = {_folded(MARKERS["images"])}, dict.fromkeys(map(_folded, stems), 1)
    for folder in set(map(posixpath.dirname, stems)):
        while folder:
            taken.add(_folded(folder))
            folder = posixpath.dirname(folder)
    names = []
    for stem in stems:
        name = f"{stem}.png"
        while _folded(name) in taken:
            copies[_folded(stem)] += 1
            name = f"{stem}~{copies[_folded(stem)]}.png"
        taken.add(_folded(name))
        names.append(name)
    return names


def _coloured(brightness: GreyArray, chroma: GreyArray) -> GreyArray:
    """The colours, at this brightness. Gives (y, x, channel)."""
    if (chroma == chroma[0]).all():
        return brightness
    colours = np.dstack([*chroma])
    change = brightness.astype(np.int16) - np.asarray(Image.fromarray(colours).convert("L"))[..., None]
    return (colours + change).clip(0, 255).astype(np.uint8)


def _files(faces: GreyArray, planes: GreyArray | None, texts: Record) -> Iterator[bytes]:
    if planes is None:
        for run in runs(len(faces), _RUN):
            yield from png_files(faces[run], texts)
    else:
        for face, chroma in zip(faces, planes, strict=True):
            yield from png_files(_coloured(face, chroma)[None], texts)


def _write_images(reader: Reader, size: Size, marks: Record, stage: Location, part: str) -> None:
    """A part's last file is written whole or not at all, and the part is done again without it."""
    texts = {"facescale": json.dumps(marks)} if marks else {}
    if "estimate" in marks:
        texts["Description"] = "An estimate made by facescale. It is no evidence of anyone's identity."
    faces = transposed(reader.read().values).reshape(-1, *size[::-1], 1)
    for number, data in enumerate(_files(faces, chroma_of(reader), texts)):
        file = stage / f"{part}.{number}"
        file.write_directly(data) if number < len(faces) - 1 else file.write(data)


def export_images(faces: Faces, target: Location, overwrite: bool, runner: Runner, title: str = "Exporting") -> None:
    output, job = Output(target, "images", overwrite), faces.fingerprint
    if output.claim(job, [faces.origin]):
        return
    with output.staging() as staged:
        graph, tasks, files = Graph(faces.layer), [], []
        for number, part in enumerate(faces.parts):
            name = fingerprint(part.fingerprint, number)
            files += [f"{name}.{face}" for face in range(part.count)]
            if not staged.issuperset(files[-part.count :]):
                tasks.append(
                    graph.add(_write_images, part.reader, faces.size, faces.marks, output.stage, name, work=part.count)
                )
        runner.compute(graph, tasks, title)
        names = file_names(faces.names()["id"].to_pylist())
        record = new_record("images", job, size=faces.size, faces=len(names), **faces.marks, members=names)
        output.publish(job, dict(zip(names, files, strict=True)), {RECORD_FILES["images"]: json.dumps(record).encode()})
