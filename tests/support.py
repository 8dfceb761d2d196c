"""Inputs, and answers worked out without facescale."""

from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image

SIZE = (21, 24)


def write_folder(folder, images, labels):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / label / f"{number:03}.png")
    return folder


def named(images, ids, labels=None):
    names = {"id": ids} if labels is None else {"id": ids, "label": labels}
    return xr.DataArray(images, {key: ("face", list(value)) for key, value in names.items()}, ("face", "y", "x"))


def contents(folder):
    """Every file under a folder, with its bytes."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def stack_images(path):
    return xr.open_zarr(path)["image"].transpose("face", "y", "x").to_numpy()


def all_distances(probes, enrolled, metric):
    probes, enrolled = np.asarray(probes, np.float64), np.asarray(enrolled, np.float64)
    if metric == "cosine":
        lengths = np.outer(np.linalg.norm(probes, axis=1), np.linalg.norm(enrolled, axis=1))
        return 1 - (probes[:, None] * enrolled).sum(axis=2) / np.where(lengths > 0, lengths, 1)
    return np.linalg.norm(probes[:, None] - enrolled, 1 if metric == "l1" else 2, axis=2)


def brute_force(distances, people, top):
    """For each probe, the row of the closest face of each of its closest people. Infinity is no candidate."""
    results = []
    for row in distances:
        closest = {}
        for column in np.argsort(row, kind="stable"):
            if len(closest) == top or np.isinf(row[column]):
                break
            closest.setdefault(people[column], column)
        results.append(list(closest.values()))
    return results
