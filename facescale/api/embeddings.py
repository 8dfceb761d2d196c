"""How a gallery's functions open what they are given, which is faces or embeddings."""

from collections.abc import Mapping
from typing import Any, TypedDict

from facescale.api.reading import ReadOptions, opened, without_bad
from facescale.api.running import Options
from facescale.errors import InputError
from facescale.runtime.runner import Runner
from facescale.sources.embeddings import open_embeddings
from facescale.sources.faces import Faces
from facescale.sources.vector_tables import Columns
from facescale.store.location import Location
from facescale.store.model import ModelData


class EmbeddingOptions(TypedDict, total=False):
    """How to read vectors that another model made."""

    embedder: str | None
    """The name of what made them. A gallery records it, and refuses a different one."""
    vector_column: str | None
    id_column: str | None
    label_column: str | None
    """The columns of a Parquet table. The defaults are `vector`, `id` and `label`."""


class GalleryOptions(Options, EmbeddingOptions, total=False):
    pass


def _given(options: Mapping[str, Any], kind: type) -> list[str]:
    return [name for name in kind.__annotations__ if options.get(name) is not None and options[name] is not False]


def _vectors(source: Any, options: Mapping[str, Any], cosine: bool) -> Faces | None:
    columns = Columns(options.get("vector_column"), options.get("id_column"), options.get("label_column"))
    return open_embeddings(source, columns, options.get("labels"), cosine)


def opened_faces(
    faces: Any, model: ModelData, options: Mapping[str, Any], runner: Runner, out: Location | None
) -> Faces:
    """Faces for a gallery that has a model."""
    if given := _given(options, EmbeddingOptions):
        raise InputError(f"--{given[0].replace('_', '-')} is for embeddings, but this gallery has a model of images.")
    try:
        return opened(faces, model.size, options, runner, out, model.record["geometry"])
    except InputError as error:
        try:
            vectors = _vectors(faces, options, False)
        except InputError:
            vectors = None
        if vectors is None or (len(vectors), vectors.size[0]) == model.size[::-1]:
            raise
        raise InputError(
            f"{vectors} holds embeddings, but this gallery has a model of images. Give images as (face, y, x), "
            "or enrol the embeddings without --model in a gallery of their own."
        ) from error


def opened_vectors(
    source: Any, cosine: bool, options: Mapping[str, Any], runner: Runner, out: Location | None, advice: str
) -> Faces:
    """Embeddings. `advice` is for a user who gave images."""
    vectors = _vectors(source, options, cosine)
    if vectors is None:
        raise InputError(f"Expected embeddings: a 2-D array, an .npz file with `vectors`, or Parquet. {advice}")
    rule = isinstance(options.get("labels"), str) and options["labels"] != "none"
    if (
        given := [name for name in _given(options, ReadOptions) if name not in ("skip_bad", "labels")]
        or ["labels"] * rule
    ):
        raise InputError(f"--{given[0].replace('_', '-')} is for images, and these are embeddings. Leave it out.")
    return without_bad(vectors, runner, out, None) if options.get("skip_bad") else vectors
