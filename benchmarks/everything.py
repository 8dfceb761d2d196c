"""Every verb beside its peer: as a Python call, as a command, and as a command with `--workers 2`.

python -m benchmarks.everything FOLDER [--only REGEX] [--ways call command workers] [--runs N]

Options are the defaults. FOLDER keeps the inputs between runs. It prints the table of docs/benchmarks.md.
"""

import argparse
import re
import shutil
import statistics
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import facescale as fs
from benchmarks import measuring, peers
from benchmarks.inputs import Inputs


class Row(NamedTuple):
    verb: str
    inputs: Inputs
    ours: tuple  # the names of the inputs that it takes
    theirs: tuple
    variant: str = ""
    options: tuple = ()
    out: str = "out.zarr"

    def __str__(self):
        grid = "×".join(map(str, self.inputs.size))
        return f"`{self.verb}`{self.variant and ', ' + self.variant} | {self.inputs.count:,} | {grid}"


def rows(folder):
    def verbs(inputs, *names):
        table = {
            "identify": (("stack", "gallery"), ("array", "usual"), "", (), "out"),
            "ingest": (("files",), ("files",)),
            "train": (("stack",), ("array",)),
            "enroll": (("stack",), ("array", "usual"), "", (("model", inputs.path("model")),)),
            "evaluate": (("matches",), ("matches",), "", (), ""),
            "duplicates": (("enrolled",), ("usual_enrolled",), "", (), "out.csv"),
            "remove": (("enrolled",), ("usual_enrolled",), "", (), ""),
            "reconstruct": (("stack", "model"), ("array", "usual")),
            "fill": (("stack", "prior"), ("array", "mask"), "", (("mask", inputs.path("mask")),)),
            "export": (("stack",), ("array",), "", (), "out"),
            "inspect": (("stack",), ("array",), "", (("verify", True),), ""),
        }
        return [Row(name, inputs, *table[name]) for name in names or table]

    usual, base = (74, 90), Inputs(folder, (74, 90), 10_000)
    yield from verbs(Inputs(folder, usual, 1), "identify", "ingest", "enroll", "reconstruct")
    yield from verbs(Inputs(folder, usual, 100), "identify", "ingest", "train", "enroll")
    yield from verbs(Inputs(folder, usual, 1000), "train")
    yield from (row for row in verbs(base) if row.verb != "train")
    yield from verbs(Inputs(folder, (160, 200), 10_000), "identify", "enroll")
    many = Inputs(folder, (32, 32), 1_000_000)
    yield from verbs(many, "identify", "enroll", "evaluate", "remove")
    (plain,), (large,) = verbs(base, "identify"), verbs(Inputs(folder, usual, 200_000), "identify")
    yield plain._replace(variant="a folder", ours=("files", "gallery"), theirs=("files", "usual"))
    yield large
    yield large._replace(variant="foreign Zarr", ours=("array", "gallery"))
    yield large._replace(variant="CSV", out="out.csv")
    yield large._replace(variant="`--top 20`", options=(("top", 20),))
    yield large._replace(variant="a mask", options=(("mask", large.inputs.path("mask")),))
    yield large._replace(variant="50 photos each", ours=("stack", "album"), theirs=("array", "usual_album"))


def check(row, out):
    """Our answer, against NumPy's or the input itself."""
    inputs, options = row.inputs, dict(row.options)
    last = inputs.last()
    if row.verb == "identify":
        table = pd.read_csv(out) if out.suffix else pd.read_parquet(out)
        gallery = fs.load(inputs.path(row.ours[1]))
        expected = gallery.ids[cdist(gallery.model.encode(last), gallery.vectors, "cosine").argmin(axis=1)]
        assert len(table) == inputs.count * options.get("top", 1)
        assert np.mean(table.query("rank == 1")["match"][-len(last) :] == expected) >= (0.5 if "mask" in options else 1)
    elif row.verb == "enroll":
        assert np.array_equal(fs.load(out).vectors[-len(last) :], fs.load(options["model"]).encode(last))
    elif row.verb in ("ingest", "export", "reconstruct", "fill"):
        written = fs.open_faces(out, labels="none")["image"][-len(last) :].values
        assert fs.psnr(written, last).mean() > (20 if row.verb in ("reconstruct", "fill") else 1000)
    elif row.verb == "train":
        assert fs.error_ratio(last, out, quiet=True).mean() < 2
    elif row.verb == "remove":
        assert len(fs.load(out)) < inputs.count
    elif row.verb == "duplicates":
        assert pd.read_csv(out)["distance"].is_monotonic_increasing


def measure(row, way, runs):
    inputs, options = row.inputs, dict(row.options)
    folder = inputs.folder / "outputs"
    out, other = folder / (row.out or "copy"), folder / f"peer{Path(row.out).suffix if row.verb != 'train' else ''}"
    given, theirs = ([inputs.made(name) for name in names] for names in (row.ours, row.theirs))
    for name in set(options) & {"model", "mask"}:
        inputs.made(name)
    ours = [out, inputs.first_label] if row.verb == "remove" else [*given, *[out] * bool(row.out)]
    shared = {name: value for name, value in options.items() if row.verb == "identify"}
    if way == "call":
        jobs = (
            measuring.call(lambda: getattr(fs, row.verb)(*ours, **options, quiet=True)),
            measuring.call(lambda: getattr(peers, row.verb)(*theirs, other, **shared)),
        )
    else:
        flags = [part for name, value in options.items() for part in (f"--{name}", value) if part is not True]
        jobs = (
            measuring.command(
                "-m", "facescale", row.verb, *ours, *flags, "--quiet", *["--workers", 2] * (way == "workers")
            ),
            measuring.command(
                "-m", "benchmarks.peers", row.verb, *theirs, other, *(f"{k}={v}" for k, v in shared.items())
            ),
        )
    timings = []
    for _ in range(runs):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.copytree(given[0], out) if row.verb == "remove" else folder.mkdir()
        timings.append([job() for job in jobs])
        check(row, out)
    own, peer = (statistics.median(pair[side][0] for pair in timings) for side in (0, 1))
    peak = f", {max(pair[0][1] for pair in timings) / 2**20:,.0f} MiB" if way == "command" else ""
    return f"{own:.2f} s{peak}, **{peer / own:.1f}×**"


def main():
    ways = ["call", "command", "workers"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="")
    parser.add_argument("--ways", nargs="+", choices=ways, default=ways)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    measuring.prepare()
    for row in rows(arguments.folder.resolve()):
        if re.search(arguments.only, str(row)):
            print(
                "|",
                " | ".join([str(row), *(measure(row, way, arguments.runs) for way in arguments.ways)]),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
