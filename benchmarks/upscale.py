"""Upscale a stack of 16×16 faces to a stack of 64×64, beside Pillow's bicubic and a NumPy loop over patches.

python -m benchmarks.upscale FOLDER [--faces N] [--growth]

FOLDER keeps the inputs and priors between runs. The first run trains the priors, in about a minute.
`--growth` instead times whole commands on N/10 and N faces, and gives their peak memory.
"""

import argparse
import shutil
from pathlib import Path

import dask.array
import numpy as np
import threadpoolctl
import xarray as xr
import zarr

import facescale as fs
from benchmarks import datasets, measuring
from benchmarks.patch_loop import FACTOR, bicubic, moments, upscaler
from benchmarks.upscale_quality import METHODS, averaged, prior, psnr, split

SIDE, CHUNK = 64, 1024


def make_inputs(folder, count):
    """Large and small faces as stacks, and the small ones in the layout that suits the peers."""
    faces = split("lfwcrop")[1]
    rows = dask.array.from_array(np.arange(count) % len(faces), CHUNK)
    large = rows.map_blocks(
        lambda rows, block_id=None: datasets.varied(faces, rows, block_id[0]),
        new_axis=[1, 2],
        chunks=(rows.chunks[0], SIDE, SIDE),
        meta=faces[:0],
    )
    names = {"id": [f"frame-{row:08}.jpg" for row in range(count)], "label": [f"{row // 5}" for row in range(count)]}
    named = xr.DataArray(large, {key: ("face", value) for key, value in names.items()}, ("face", "y", "x"))
    fs.ingest(named, folder / "large.zarr", overwrite=True, quiet=True)
    small = fs.downscale(folder / "large.zarr", FACTOR)["image"].to_numpy()
    zarr.create_array(
        folder / "peer.zarr", data=small, chunks=(CHUNK, *small.shape[1:]), compressors=None, overwrite=True
    )
    fs.downscale(folder / "large.zarr", FACTOR, folder / "small.zarr", quiet=True)


def run_peer(function, folder):
    """Uncompressed Zarr to uncompressed Zarr, on Dask's threads."""
    small = dask.array.from_zarr(zarr.open_array(folder / "peer.zarr"))
    large = small.map_blocks(function, chunks=(small.chunks[0], SIDE, SIDE), meta=small._meta)
    out = zarr.create_array(
        folder / "theirs.zarr", shape=large.shape, chunks=(CHUNK, SIDE, SIDE), dtype="u1", compressors=None
    )
    with threadpoolctl.threadpool_limits(1):
        large.store(out, lock=False)


def clear(folder):
    for name in ("ours.zarr", "theirs.zarr"):
        shutil.rmtree(folder / name, ignore_errors=True)


def last(stack):
    return xr.open_zarr(stack)["image"].transpose("face", "y", "x")[-500:].to_numpy()


def compare(folder, method, title, peer):
    def check():
        ours, theirs = last(folder / "ours.zarr"), zarr.open_array(folder / "theirs.zarr")[-500:]
        assert np.array_equal(last(folder / "small.zarr"), averaged(truth, FACTOR))
        if method == "paper":
            assert np.abs(ours.astype(int) - theirs).max() <= 1
        else:
            assert psnr(ours, truth) > psnr(theirs, truth) + 1
        clear(folder)

    truth, paths = last(folder / "large.zarr"), (folder / "small.zarr", folder.parent / f"lfwcrop-{method}.zarr")
    ours = measuring.call(lambda: fs.upscale(*paths, folder / "ours.zarr", quiet=True))
    measuring.compare(title, ours, measuring.call(lambda: run_peer(peer, folder)), check, runs=3)


def growth(folders):
    for method in METHODS:
        for verb in ("train-prior", "upscale"):
            cells = []
            for folder in folders:
                inputs = [folder / "large.zarr", "--method", method]
                if verb == "upscale":
                    inputs = [folder / "small.zarr", folder.parent / f"lfwcrop-{method}.zarr"]
                seconds, peak = measuring.command("-m", "facescale", verb, *inputs, folder / "ours.zarr", "--quiet")()
                assert fs.inspect(folder / "ours.zarr")["faces"] == int(folder.name)
                cells.append(f"{seconds:.1f} s, {peak / 2**20:,.0f} MiB |")
                clear(folder)
            print(f"| `{verb}`, `{method}` |", *cells, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--faces", type=int, default=100_000)
    parser.add_argument("--growth", action="store_true")
    arguments = parser.parse_args()
    counts = [arguments.faces // 10, arguments.faces] if arguments.growth else [arguments.faces]
    folders = [arguments.folder.resolve() / str(count) for count in counts]
    measuring.prepare()
    for method in METHODS:
        prior(folders[0].parent, "lfwcrop", method)
    for folder, count in zip(folders, counts, strict=True):
        clear(folder)
        if not (folder / "small.zarr").exists():
            make_inputs(folder, count)
    if arguments.growth:
        growth(folders)
    else:
        compare(
            folders[0], "paper", "`paper`, beside the NumPy loop", upscaler(moments(split("lfwcrop")[0]), (SIDE, SIDE))
        )
        compare(folders[0], "tuned", "`tuned`, beside Pillow's bicubic", bicubic)


if __name__ == "__main__":
    main()
