"""The jobs that `everything` times, and how each one's answer is checked."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import facescale as fs
from benchmarks.inputs import Inputs

SMALL, USUAL, LARGE = (32, 32), (74, 90), (160, 200)


class Row(NamedTuple):
    verb: str
    ours: tuple  # the names of the inputs that it takes
    theirs: tuple
    out: str = "out.zarr"
    options: tuple = ()  # a model or a mask is the name of an input
    variant: str = ""
    peer: str = ""  # if it is not named as the verb is
    inputs: Inputs | None = None

    def __str__(self):
        grid, verb = "×".join(map(str, self.inputs.size)), self.verb.replace("_", "-")
        return f"`{verb}`{self.variant and ', ' + self.variant} | {self.inputs.count:,} | {grid}"


def _identify(variant, ours=("stack", "gallery"), theirs=("array", "usual"), out="out", **options):
    return Row("identify", ours, theirs, out, tuple(options.items()), variant)


def rows(folder):
    def at(row, *cases):
        return [row._replace(inputs=Inputs(folder, size, count)) for size, *counts in cases for count in counts]

    few, most = (USUAL, 1, 100, 10_000), [(SMALL, 100_000, 1_000_000), (LARGE, 10_000)]
    yield from at(_identify(""), (*few, 1_000_000), *most)
    yield from at(_identify("a folder", ("files", "gallery"), ("files", "usual")), few)
    for row in (
        _identify("foreign Zarr", ("array", "gallery")),
        _identify("CSV", out="out.csv"),
        _identify("`--top 20`", top=20),
        _identify("a mask", mask="mask"),
        _identify("50 photos each", ("stack", "album"), ("array", "usual_album")),
    ):
        yield from at(row, (USUAL, 10_000, 200_000))
    for variant in ("first run", "read-only"):
        yield from at(_identify(variant), (USUAL, 10_000, 200_000, 1_000_000))
    yield from at(Row("ingest", ("files",), ("files",), variant="a folder"), few, (SMALL, 10_000, 100_000))
    yield from at(Row("ingest", ("array",), ("array",), variant="foreign Zarr"), *most)
    yield from at(Row("train", ("stack",), ("array",)), (USUAL, 1000))
    pca = Row("train", ("stack",), ("array",), options=(("method", "pca"),), variant="`pca`")
    yield from at(pca, (USUAL, 100, 10_000), *most)
    yield from at(Row("enroll", ("stack",), ("array", "usual"), options=(("model", "model"),)), few, *most)
    yield from at(Row("remove", ("enrolled",), ("usual_enrolled",), ""), (USUAL, 100, 10_000), most[0])
    yield from at(Row("duplicates", ("enrolled",), ("usual_enrolled",), "out.csv"), (USUAL, 100), (SMALL, 100_000))
    yield from at(Row("evaluate", ("matches",), ("matches",), ""), (USUAL, 100, 10_000), most[0])
    yield from at(Row("reconstruct", ("stack", "model"), ("array", "usual")), few, *most)
    paper = Row("train_prior", ("stack",), ("array",), options=(("method", "paper"),), variant="`paper`")
    yield from at(paper, (USUAL, 10_000), most[0])
    paper = Row("upscale", ("small", "paper"), ("small_array", "moments"), variant="`paper`")
    yield from at(paper, (LARGE, 1, 100), *most)
    yield from at(
        Row("upscale", ("small", "prior"), ("small_array",), peer="bicubic"), (SMALL, 1, 100, 100_000, 1_000_000)
    )
    yield from at(Row("fill", ("stack", "prior"), ("array", "mask"), options=(("mask", "mask"),)), few)
    yield from at(Row("export", ("stack",), ("array",), "out"), few, (SMALL, 10_000, 100_000))
    yield from at(Row("inspect", ("stack",), ("array",), "", (("verify", True),), "`--verify`"), few, *most)


def check(row, out, returned):
    """Our answer, against NumPy's or the input itself. `returned` is the summary."""
    inputs, options = row.inputs, dict(row.options)
    last = inputs.faces(slice(-50, None))
    if row.verb == "identify":
        table = pd.read_csv(out) if out.suffix else pd.read_parquet(out, columns=["rank", "match"])
        # A stranger's closest face may well change with a mask, and the first probes are enrolled.
        some = slice(50) if "mask" in options else slice(-50, None)
        gallery, faces = fs.load(inputs.path(row.ours[1])), inputs.faces(some)
        expected = gallery.ids[cdist(gallery.model.encode(faces), gallery.vectors, "cosine").argmin(axis=1)]
        found = table.query("rank == 1")["match"].iloc[some].astype(str)
        assert len(table) == inputs.count * options.get("top", 1)
        assert np.mean(found == expected) >= (0.5 if "mask" in options else 1)
    elif row.verb == "enroll":
        assert np.array_equal(fs.load(out).vectors[-len(last) :], fs.load(inputs.path("model")).encode(last))
    elif row.verb in ("ingest", "export", "reconstruct", "fill", "upscale"):
        written = fs.open_faces(out, labels="none")["image"][-len(last) :].values
        assert fs.psnr(written, last).mean() > (1000 if row.verb in ("ingest", "export") else 20)
    elif row.verb == "train":
        assert fs.error_ratio(last, out, quiet=True).mean() < 2
    elif row.verb == "train_prior":
        assert fs.psnr(fs.upscale(fs.downscale(last, 2), out), last).mean() > 25
    elif row.verb == "remove":
        assert len(fs.load(out)) == inputs.count - len(range(0, inputs.count, 2000))
    elif row.verb == "duplicates":
        assert pd.read_csv(out)["distance"].is_monotonic_increasing
    elif row.verb == "evaluate":
        table = pd.read_parquet(inputs.path("matches"), filters=[("rank", "==", 1)])
        assert returned["rank1"]["count"] == (table["label"] == table["probe_label"]).sum()
    else:
        assert (returned["faces"], returned["verified"]) == (inputs.count, True)
