"""Folders of image files."""

import functools
import posixpath
from dataclasses import dataclass

import numpy as np
from PIL import Image

from facescale.errors import InputError
from facescale.kernels.arrays import GreyArray, IndexArray, Size, runs, transposed
from facescale.sources import images
from facescale.sources.faces import Block, Faces, Part
from facescale.sources.labels import path_labels
from facescale.store.location import Location
from facescale.store.names import Names, names_table, to_text
from facescale.store.stack import block_length

_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_COMMON = {".png", ".jpg", ".jpeg", ".pgm", ".bmp", ".heic", ".heif"}
_NOT_PICTURES = {".pdf", ".h5", ".hdf", ".mpg", ".mpeg", ".ps", ".eps", ".bufr", ".grib"}


@functools.cache
def _other_extensions() -> set[str]:
    return set(Image.registered_extensions()) - _NOT_PICTURES


def has_image_name(path: str) -> bool:
    extension = posixpath.splitext(path)[1].lower()
    return extension in _COMMON or extension in _other_extensions()


def _is_image(folder: Location, path: str) -> bool:
    """A file with an image's name must be one. Any other counts if its contents say so."""
    if any(name.startswith(".") or name in _LITTER for name in path.lower().split("/")):
        return False
    if has_image_name(path):
        return True
    try:
        with folder.fs.open((folder / path).path, "rb") as file, Image.open(file) as image:
            return image.format not in ("HDF5", "MPEG", "EPS", "BUFR", "GRIB")
    except (OSError, ValueError):
        return False


@dataclass(frozen=True)
class FileReader:
    folder: Location
    paths: list[str]
    labels: list[str] | None
    size: Size
    model: str | None  # the file whose size all must have, if no grid was asked for

    def names(self) -> Names:
        # A file name need not be valid Unicode, but an id must be.
        ids, labels = (
            texts and to_text([text.encode(errors="backslashreplace").decode() for text in texts])
            for texts in (self.paths, self.labels)
        )
        return names_table(ids, labels)

    def read(self, pixels: IndexArray | None = None) -> Block:
        faces = np.empty((len(self.paths), self.size[0] * self.size[1] if pixels is None else len(pixels)), np.uint8)
        for face, path in enumerate(self.paths):
            image = _open(self.folder / path)
            if self.model and image.size != self.size:
                raise InputError(
                    f"{self.folder / path} is {images.shown(image.size)}, but {self.model} is "
                    f"{images.shown(self.size)}. Give one grid for all with --size, such as --size 74x90."
                )
            values = images.fitted(image, self.size).ravel()
            faces[face] = values if pixels is None else values[pixels]
        return Block(transposed(faces), self.names())

    def chroma(self) -> GreyArray | None:
        colours = (images.chroma(_open(self.folder / path, colour=True)) for path in self.paths)
        return images.if_coloured(np.array([[images.fitted(plane, self.size) for plane in pair] for pair in colours]))


def _open(file: Location, colour: bool = False) -> Image.Image:
    try:
        data = file.read()
    except (FileNotFoundError, PermissionError) as error:
        cause = error.strerror or "it is missing"
        raise InputError(f"Cannot read the image {file}: {cause}. Every worker must be able to read it.") from error
    return images.decode(data, file, colour=colour)


def open_files(location: Location, size: Size | None, rule: str | None, pattern: str | None) -> Faces:
    """The images in a folder, in sorted order, or one image."""
    folder, stamps = location, location.files()
    if location.is_folder():
        paths = [path for path in stamps if _is_image(folder, path)]
    else:
        folder, paths, stamps = location.parent, [location.name], {location.name: location.stamp()}
    if not paths:
        others = f", only {len(stamps):,} other files" if stamps else ""
        raise InputError(f"{location} holds no images{others}. Check the path and the order of the arguments.")
    labels = path_labels(paths, folder.name, rule, pattern, location)
    model = None if size else paths[0]
    size = size or images.own_grid(_open(folder / paths[0]).size, folder / paths[0])
    parts = []
    for run in runs(len(paths), block_length(len(paths), size)):
        reader = FileReader(folder, paths[run], labels and labels[run], size, model)
        made_from = reader.paths, [stamps[path] for path in reader.paths], reader.labels, size, bool(model)
        parts.append(Part.of(reader, len(reader.paths), *made_from))
    return Faces(size, parts, location, report={"ignored": len(stamps) - len(paths)}, decoded=False)
