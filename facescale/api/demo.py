"""The whole job on synthetic faces, offline."""

import tempfile
from typing import Any, Unpack

import numpy as np
from PIL import Image
lazy import xarray

from facescale.api import checking as checked
from facescale.api.evaluate import evaluate, report_sections
from facescale.api.faces import ingest
from facescale.api.gallery import enroll
from facescale.api.identify import identify
from facescale.api.model import Model, train
from facescale.api.prior import train_prior
from facescale.api.reconstruct import reconstruct
from facescale.api.restore import downscale, psnr, upscale
from facescale.api.running import RunOptions, running
from facescale.errors import ExistsError
from facescale.kernels.arrays import BoolArray, GreyArray, Size
from facescale.report import markup, sheets
from facescale.report.page import page
from facescale.sources.images import parse_size
from facescale.sources.synthetic import synthetic_faces as drawn
from facescale.store.location import Location, Where
from facescale.store.output import is_vacant
from facescale.store.record import Record

_TRAINING, _TESTED, _ENROLLED, _PHOTOS = range(100), range(100, 200), 60, 6
_NOTICE = "SYNTHETIC.txt"
_FACTOR, _SHOWN = 4, 3


def demo(folder: Where | None = None, *, overwrite: bool = False, **options: Unpack[RunOptions]) -> Record:
    """Draw faces of people who do not exist, run the whole job on them, and write a report of it.

    The files go in `folder`, which must be new or, with `overwrite`, an earlier demonstration's. The default is a
    new temporary folder.

    >>> fs.demo("demo", quiet=True)["synthetic"]
    True
    """
    checked.check_known(options, RunOptions)
    root = Location.of(tempfile.mkdtemp(prefix="facescale-demo-") if folder is None else folder)
    if not is_vacant(root) and not (overwrite and (root / _NOTICE).exists()):
        way = "Use --overwrite to run the demo there again" if (root / _NOTICE).exists() else "Name a new folder"
        raise ExistsError(f"{root} is not empty. {way}.")
    (root / _NOTICE).write(b"facescale demo drew these faces. They show no real person.\n")
    with running(options, RunOptions) as runner:  # one cluster serves every step
        shared: Any = {"scheduler": runner.cluster, "quiet": runner.quiet}
        return {"kind": "demo", "synthetic": True, "path": str(root), **_run(root, shared)}


def synthetic_faces(people: int | range = 40, photos: int = 6, size: Size | str = (48, 56)) -> xarray.Dataset:
    """Drawn faces of people who do not exist, with ids and labels, to try things on. A person is a number.

    >>> fs.synthetic_faces(2, 3)["id"].values[-1]
    'synthetic-0001/2.png'
    """
    import xarray

    numbers = people if isinstance(people, range) and people else range(checked.whole("people", people, 1, 10**6))
    images, labels = drawn(numbers, checked.whole("photos", photos, 1, 1000), parse_size(size) or (48, 56))
    ids = [f"{label}/{number % photos}.png" for number, label in enumerate(labels)]
    names = {"id": ("face", np.array(ids, object)), "label": ("face", np.array(labels, object))}
    return xarray.Dataset({"image": (("face", "y", "x"), images)}, names)


def _run(root: Location, options: Any) -> Record:
    def at(name: str) -> str:
        return (root / name).url

    images, names = drawn(_TRAINING, _PHOTOS)
    training = ingest(images, at("training.zarr"), labels=names, overwrite=True, **options)
    model = train(training, at("model.zarr"), components=50, restarts=1, overwrite=True, **options)
    images, names = drawn(_TESTED, _PHOTOS)
    labels, first = np.array(names), np.isin(np.arange(len(images)), np.arange(_ENROLLED) * _PHOTOS)
    enrolled = ingest(images[first], at("enrolled.zarr"), labels=labels[first], overwrite=True, **options)
    probes = ingest(images[~first], at("probes.zarr"), labels=labels[~first], overwrite=True, **options)
    gallery = enroll(enrolled, at("gallery.zarr"), model=model, **options)
    scores = evaluate(identify(probes, gallery, at("matches.parquet"), top=5, overwrite=True, **options), **options)
    visible = np.indices(images.shape[1:])[0] < 0.62 * images.shape[1]
    masked = evaluate(identify(probes, gallery, at("masked.csv"), mask=visible, overwrite=True, **options), **options)
    prior = train_prior(training, at("prior.zarr"), method="paper", overwrite=True, **options)
    small = downscale(images[first], _FACTOR)["image"].values
    estimates = upscale(small, prior)["image"].values
    bicubic = np.array([Image.fromarray(face).resize(model.size, Image.Resampling.BICUBIC) for face in small])
    quality = [float(psnr(faces, images[first], quiet=True).mean()) for faces in (estimates, bicubic)]

    picture = _picture(model, images[first][:_SHOWN], visible, small.repeat(_FACTOR, 1).repeat(_FACTOR, 2), estimates)
    caption = (
        f"From the left: a face; the {len(model.pixels)} pixels that the model reads; the face estimated from them; "
        f"the face behind a mask, where rank 1 is {masked['rank1']['rate']:.1%}; its estimate; the face "
        f"{_FACTOR} times smaller; and upscaled again, at {quality[0]:.1f} dB against {quality[1]:.1f} for bicubic."
    )
    with running(options) as runner:
        summary, *worst = report_sections(scores, [probes, enrolled], {}, runner)
    notice = markup.tag("p", "These faces are synthetic: a program drew them, and real photos are harder.")
    shown = markup.picture(picture, caption, 2), markup.tag("p", caption)
    (root / "report.html").write(page("facescale demo", notice, *shown, summary, *worst))
    return {
        "training": training["faces"],
        "pixels": len(model.pixels),
        "size": model.size,
        "people": gallery.people,
        "probes": scores["probes"],
        **{name: scores[name]["rate"] for name in ("rank1", "dir", "fpir")},
        "masked_rank1": masked["rank1"]["rate"],
        "upscaled_psnr": quality[0],
        "bicubic_psnr": quality[1],
        "report": str(root / "report.html"),
    }


def _picture(model: Model, faces: GreyArray, visible: BoolArray, small: GreyArray, upscaled: GreyArray) -> GreyArray:
    plain, masked = (reconstruct(faces, model, mask=mask)["image"].values for mask in (None, visible))
    rows = [
        (face, sheets.marked(face, model.pixels), plain[n], face * visible, masked[n], small[n], upscaled[n])
        for n, face in enumerate(faces)
    ]
    return sheets.sheet([cell for row in rows for cell in row], len(rows[0]))
