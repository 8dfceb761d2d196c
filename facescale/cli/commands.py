"""One function for each command. Their docstrings are the help."""

import time
from dataclasses import asdict
from typing import Annotated, Any, Literal

from cyclopts import App, Parameter

import facescale as fs
from facescale.cli import messages
from facescale.cli.options import READ, RUN, Faces, Overwrite, Read, Run, Size

app = App(
    name="facescale",
    help="Identify millions of face images against large galleries. Start with `facescale demo`.",
    version=fs.__version__,
    default_parameter=Parameter(negative=(), show_default=False),
)


def _call(verb: str, arguments: dict[str, Any]) -> None:
    """Pass a command's arguments to the function of the same name, and show what it returns."""
    run, read = asdict(arguments.pop("run")), arguments.pop("read", None)
    as_json, _ = run.pop("json"), run.pop("debug")
    function, start = getattr(fs, verb), time.monotonic()
    result = function(**arguments, **run, **(asdict(read) if read else {}))
    summary = result if isinstance(result, dict) else result.summary()
    messages.show(verb, {**summary, "seconds": round(time.monotonic() - start, 3)}, as_json, run["quiet"])


@app.command(sort_key=0)
def demo(
    folder: Annotated[str | None, Parameter(name="DIR")] = None,
    /,
    *,
    overwrite: Overwrite = False,
    run: Run = RUN,
) -> None:
    """Run the whole job on synthetic faces, offline.

    Args:
        folder: A new folder to keep the files in. Without it, nothing is kept.
    """
    _call("demo", locals())


@app.command(sort_key=1)
def ingest(
    faces: Faces,
    stack: str,
    /,
    *,
    size: Size = None,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Decode faces once into a stack, which is read many times faster.

    Args:
        stack: Where to write the stack, such as faces.zarr.
    """
    _call("ingest", locals())


@app.command(sort_key=2)
def train(
    faces: Faces,
    out: Annotated[str, Parameter(name="MODEL")],
    /,
    *,
    size: Size = None,
    method: Literal["bpim", "pca"] = "bpim",
    components: int | None = None,
    pixels: int | None = None,
    restarts: int = 8,
    seed: int = 0,
    metric: Literal["cosine", "l2", "l1", "mahalanobis"] | None = None,
    mirror: Annotated[bool, Parameter(negative="--no-mirror")] = True,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Learn a model from faces.

    Args:
        out: Where to write the model, such as model.zarr.
        method: bpim reads only the best pixels, and pca reads them all.
        components: The length of a face's vector. The default is 80, or as many as the faces allow.
        pixels: How many pixels the model reads. The default is twice the components.
        restarts: How many times the search for pixels is run. The default is 8.
        seed: The seed of the restarts.
        metric: How vectors are compared. The default is l2.
        mirror: Whether mirror images train too. They do by default.
    """
    _call("train", locals())


@app.command(sort_key=3)
def enroll(
    faces: Faces,
    gallery: str,
    /,
    *,
    model: str | None = None,
    id_prefix: str = "",
    replace: bool = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Create a gallery of known faces, or add to one.

    Args:
        gallery: The gallery, such as gallery.zarr.
        model: The model for a new gallery, which keeps its own copy.
        id_prefix: Text to put before each id, to tell these faces from earlier ones.
        replace: Let a new face replace a different one under the same id.
    """
    _call("enroll", locals())


@app.command(sort_key=4)
def identify(
    faces: Faces,
    gallery: str,
    out: Annotated[str, Parameter(name="MATCHES")],
    /,
    *,
    top: int = 1,
    threshold: float | None = None,
    exclude_self: bool = False,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Find each face's closest people in a gallery.

    Args:
        gallery: The gallery to search.
        out: Where to write the matches: one CSV file if it ends in .csv, or else Parquet.
        top: How many people to list for each face. The default is 1.
        threshold: The largest distance that is a match.
        exclude_self: Keep a face from matching the enrolled face that has its own id.
    """
    _call("identify", locals())


@app.command(sort_key=20)
def export(
    faces: Faces,
    out: str,
    /,
    *,
    size: Size = None,
    overwrite: Overwrite = False,
    read: Read = READ,
    run: Run = RUN,
) -> None:
    """Write faces as PNG files named after their ids.

    Args:
        out: The folder to write. If it ends in .zarr, a stack is written instead.
    """
    _call("export", locals())


@app.command(sort_key=21)
def inspect(path: str, /, *, verify: bool = False, read: Read = READ, run: Run = RUN) -> None:
    """Describe a stack, a model, a gallery, matches or a source of faces.

    Args:
        path: What to describe.
        verify: Read all of it, and check every checksum.
    """
    _call("inspect", locals())
