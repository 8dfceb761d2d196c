"""The whole job on synthetic faces, offline."""

import contextlib
import tempfile
from typing import Unpack

import numpy as np

from facescale.api import checking as checked
from facescale.api.faces import ingest
from facescale.api.gallery import enroll
from facescale.api.identify import identify
from facescale.api.model import train
from facescale.api.running import RunOptions
from facescale.errors import ExistsError
from facescale.sources.synthetic import synthetic_faces
from facescale.store.location import Location, Where
from facescale.store.output import is_vacant
from facescale.store.record import Record
from facescale.store.tables import MATCHES, read_csv

_TRAINING, _ENROLLED, _PHOTOS = range(60), range(60, 160), 6
_NOTICE = "SYNTHETIC.txt"


def demo(folder: Where | None = None, *, overwrite: bool = False, **options: Unpack[RunOptions]) -> Record:
    """Draw faces of people who do not exist, then ingest, train, enrol and identify them.

    The files are kept in `folder`, which must be new or, with `overwrite`, an earlier demonstration's.
    """
    checked.check_known(options, RunOptions)
    with tempfile.TemporaryDirectory() if folder is None else contextlib.nullcontext(folder) as where:
        root = Location.of(where)
        if not is_vacant(root) and not (overwrite and (root / _NOTICE).exists()):
            way = "Use --overwrite to run the demo there again" if (root / _NOTICE).exists() else "Name a new folder"
            raise ExistsError(f"{root} is not empty. {way}.")
        (root / _NOTICE).write(b"facescale demo drew these faces. They show no real person.\n")
        return {"kind": "demo", "synthetic": True, "path": folder and str(root), **_run(root, options)}


def _run(root: Location, options: RunOptions) -> Record:
    images, labels = synthetic_faces(_TRAINING, _PHOTOS)
    training = ingest(images, (root / "training.zarr").url, labels=labels, overwrite=True, **options)
    model = train(training, (root / "model.zarr").url, overwrite=True, **options)
    images, labels = synthetic_faces(_ENROLLED, _PHOTOS)
    first = np.arange(len(images)) % _PHOTOS == 0
    gallery = enroll(images[first], (root / "gallery.zarr").url, model=model, labels=np.array(labels)[first], **options)
    probes = ingest(
        images[~first], (root / "probes.zarr").url, labels=np.array(labels)[~first], overwrite=True, **options
    )
    identify(probes, gallery, (root / "matches.csv").url, overwrite=True, **options)
    matches = [row for table in read_csv(root / "matches.csv", MATCHES) for row in table.to_pylist()]
    return {
        "training": training["faces"],
        "pixels": len(model.pixels),
        "size": model.size,
        "people": gallery.people,
        "probes": len(matches),
        "rank1": float(np.mean([row["label"] == row["probe_label"] for row in matches])),
        "examples": matches[:: len(matches) // 5],
    }
