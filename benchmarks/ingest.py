"""Ingest image files onto a grid of 74×90, beside Pillow in a process pool.

python -m benchmarks.ingest FOLDER [--only NAME ...] [--crops N] [--photos N] [--runs N]

FOLDER keeps the inputs between runs. `growth` is run only when it is named: it compares N crops with ten times as many.
"""

import argparse
import shutil
import statistics
from pathlib import Path

import numpy as np
import xarray as xr
import zarr
from PIL import Image

import facescale as fs
from benchmarks import datasets, measuring, pillow_pool

SIZE = pillow_pool.SIZE
CROPS = {  # the format, the mode and the size of each kind of small crop
    "png": ("png", "L", (92, 112)),
    "jpeg": ("jpg", "RGB", (92, 112)),
    "png-on-grid": ("png", "L", SIZE),
    "jpeg-on-grid": ("jpg", "RGB", SIZE),
    "png-colour": ("png", "RGB", (92, 112)),
    "jpeg-mixed": ("jpg", "RGB", None),  # each of its own size, as a detector leaves them
}
DEFAULT = ["png", "jpeg", "photos"]


def tinted(grey):
    return Image.merge("RGB", [grey, grey.point(lambda level: level * 0.8), grey.point(lambda level: level * 0.7)])


def make_crops(folder, count, form, mode, size):
    faces = datasets.load("att", size)[0]
    for start in range(0, count, 50):
        (person := folder / f"person-{start // 50:05}").mkdir(parents=True)
        rows = np.arange(start, min(start + 50, count))
        for row, face in zip(rows, datasets.varied(faces, rows % len(faces), start), strict=True):
            image = Image.fromarray(face)
            image = image if size else image.resize((80 + row * 7 % 61, 97 + row * 7 % 61 + row % 11))
            (image if mode == "L" else tinted(image)).save(person / f"{row:07}.{form}", quality=90)


def make_photos(folder, count):
    """4000×3000, with enough grain to be as long as a camera's files."""
    folder.mkdir(parents=True)
    grain = np.random.default_rng(0).normal(0, 5, (3000, 4000 + count)).astype(np.int16)
    for number, face in enumerate(datasets.load("att")[0][np.arange(count) % 400]):
        grey = np.asarray(Image.fromarray(face).resize((4000, 3000), Image.BICUBIC)) + grain[:, number : number + 4000]
        tinted(Image.fromarray(grey.clip(0, 255).astype(np.uint8))).save(folder / f"{number:04}.jpg", quality=90)


def inputs(folder, name, count):
    if not (source := folder / f"{name}-{count}").exists():
        shutil.rmtree(draft := folder / "draft", ignore_errors=True)
        make_photos(draft, count) if name == "photos" else make_crops(draft, count, *CROPS[name])
        draft.rename(source)
    return source


def command(source, out):
    return measuring.command("-m", "facescale", "ingest", source, out, "--size", "{}x{}".format(*SIZE), "--quiet")


def compare(folder, name, count, runs):
    source, ours, theirs = inputs(folder, name, count), folder / "ours.zarr", folder / "peer.zarr"

    def check():
        """The peer takes a JPEG file's grey from its rounded colours, so the two agree closely but not exactly."""
        found, expected = xr.open_zarr(ours, chunks=None)["image"], zarr.open_array(theirs)
        assert found.sizes["face"] == expected.shape[0] == count
        last = found[..., -200:].to_numpy().transpose(2, 0, 1)
        assert np.abs(last.astype(int) - expected[-200:]).mean(axis=(1, 2)).max() < 1
        shutil.rmtree(ours)
        shutil.rmtree(theirs)

    call = measuring.call(lambda: fs.ingest(source, ours, size=SIZE, quiet=True))
    measuring.compare(
        f"{name}, `fs.ingest`", call, measuring.call(lambda: pillow_pool.ingest(source, theirs)), check, runs
    )
    peer = measuring.command("-m", "benchmarks.pillow_pool", source, theirs)
    measuring.compare(f"{name}, `facescale ingest`", command(source, ours), peer, check, runs)
    if name == "photos":
        drafting = measuring.call(lambda: pillow_pool.ingest(source, theirs, draft=True))
        measuring.compare("photos, `fs.ingest`, if the peer calls `draft`", call, drafting, check, runs)


def growth(folder, count, runs):
    for files in (count, 10 * count):
        job, results = command(inputs(folder, "jpeg", files), folder / "ours.zarr"), []
        for _ in range(runs):
            results.append(job())
            assert fs.inspect(folder / "ours.zarr")["faces"] == files
            shutil.rmtree(folder / "ours.zarr")
        seconds, peak = statistics.median(result[0] for result in results), max(result[1] for result in results)
        print(f"| {files:,} files | {seconds:.2f} s | {peak / 2**20:,.0f} MiB |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=[*CROPS, "photos", "growth"], default=DEFAULT)
    parser.add_argument("--crops", type=int, default=20_000)
    parser.add_argument("--photos", type=int, default=96)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    measuring.prepare()
    for name in arguments.only:
        for out in ("ours.zarr", "peer.zarr"):
            shutil.rmtree(folder / out, ignore_errors=True)
        if name == "growth":
            growth(folder, arguments.crops, arguments.runs)
        else:
            compare(folder, name, arguments.photos if name == "photos" else arguments.crops, arguments.runs)


if __name__ == "__main__":
    main()
