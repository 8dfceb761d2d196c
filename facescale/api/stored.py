"""Open or describe what is stored at a path."""

from typing import Any, Unpack

from facescale.api.gallery import Gallery
from facescale.api.model import Model
from facescale.api.prior import Prior
from facescale.api.reading import opened
from facescale.api.running import Options, running
from facescale.pipelines import verify as pipeline
from facescale.pipelines.census import Census
from facescale.store.gallery import Snapshot, is_half_made
from facescale.store.location import Location, Where
from facescale.store.model import ModelData
from facescale.store.prior import PriorData
from facescale.store.record import Record, described, find_record, open_record
from facescale.store.tables import MATCHES, TableFormat


def load(path: Where) -> Any:
    """The `Model`, `Gallery` or `Prior` at a path. A stack opens as `open_faces` opens it.

    >>> fs.load("staff.zarr").people
    24
    """
    location = Location.of(path)
    kinds = "model", "gallery", "prior", "stack"
    kind = "gallery" if is_half_made(location) else open_record(location, *kinds)["kind"]
    if kind == "prior":
        return Prior(PriorData.open(location))
    if kind == "stack":
        from facescale.api.faces import open_faces

        return open_faces(path)
    return Model(ModelData.open(location).loaded(), location) if kind == "model" else Gallery(Snapshot.open(location))


def inspect(path: Where, *, verify: bool = False, **options: Unpack[Options]) -> Record:
    """Describe an output or a source of faces. `verify` reads all of it, and checks every checksum.

    >>> fs.inspect("photos")["faces"]
    120
    """
    location = Location.of(path)
    record = {"kind": "gallery"} if is_half_made(location) else find_record(location) or {"kind": "faces"}
    if location.suffix == ".csv" and location.exists() and TableFormat(MATCHES, csv=True).has_header(location):
        return {"path": str(location), "kind": "matches", "rows": pipeline.count_rows(location), "verified": True}
    summary, kind = described(location, record), record["kind"]
    with running(options) as runner:
        if kind in ("matches", "pairs", "images"):
            pipeline.check_members(location, record)
        if kind == "gallery":
            snapshot = Snapshot.open(location)
            summary = Gallery(snapshot).summary()
            if verify:
                pipeline.verify_gallery(snapshot, runner)
        elif kind == "model" and verify:
            ModelData.open(location).loaded()
        elif kind == "prior" and verify:
            PriorData.open(location).verify()
        elif kind in ("matches", "pairs") and verify:
            pipeline.verify_table(location, record, runner)
        elif kind == "faces" or verify:
            # Any grid serves, so images of mixed or large sizes can be described too.
            faces = opened(path, None if kind == "stack" else (8, 8), options, runner)
            if kind == "faces":
                summary |= {
                    "faces": len(faces),
                    **Census.of_faces(faces).summary(),
                    **faces.report,
                }
            if verify:
                pipeline.verify_faces(faces, runner)
    return summary | {"verified": verify}
