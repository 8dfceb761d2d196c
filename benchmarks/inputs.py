"""Inputs for `everything`, made from Yale B's faces when they are first asked for."""

import functools
from dataclasses import dataclass
from pathlib import Path

import dask.array
import numpy as np
import pandas as pd
import xarray as xr
import zarr
from PIL import Image
from sklearn.decomposition import PCA

import facescale as fs
from benchmarks import datasets, patch_loop

# By every count on a grid.
_SHARED = {"model", "prior", "paper", "moments", "mask", "gallery", "album", "usual", "usual_album"}
_SUFFIXES = {"array": ".zarr", "small": ".zarr", "small_array": ".zarr", "mask": ".png", "moments": ".npy"}
_SUFFIXES |= dict.fromkeys(["usual", "usual_album", "usual_enrolled"], ".npz")
_ENROLLED, _CHUNK = 1000, 4096


@dataclass(frozen=True)
class Inputs:
    folder: Path
    size: tuple[int, int]
    count: int
    first_label = "person-0000000"

    def path(self, name):
        grid = self.folder / "x".join(map(str, self.size))
        return (grid if name in _SHARED else grid / str(self.count)) / (name + _SUFFIXES.get(name, ""))

    def made(self, name):
        if not (path := self.path(name)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            getattr(self, f"_{name}")(path)
        return path

    def faces(self, rows):
        return zarr.open_array(self.made("array"))[rows]

    def _drawn(self, rows, seed):
        """Row r shows person r mod 2,000, so half of the probes are strangers."""
        return datasets.varied(datasets.load("yaleb", self.size)[0], rows % (2 * _ENROLLED), seed)

    @functools.cached_property
    def _names(self):
        ids = [
            f"site-{row // 1000:04}/camera-north-entrance_2026-05-01T08-00-00_frame-{row:09}.png"
            for row in range(self.count)
        ]
        return pd.DataFrame({"id": ids, "label": [f"person-{row % (2 * _ENROLLED):07}" for row in range(self.count)]})

    def _array(self, path):
        chunk = min(self.count, _CHUNK)
        array = zarr.create_array(
            path, shape=(self.count, *self.size[::-1]), chunks=(chunk, *self.size[::-1]), dtype="u1"
        )
        for start in range(0, self.count, chunk):
            array[start : start + chunk] = self._drawn(np.arange(start, min(start + chunk, self.count)), start)
        self._names.to_parquet(path.with_suffix(".names"))

    def _stack(self, path):
        names = {name: ("face", column.to_numpy()) for name, column in self._names.items()}
        fs.ingest(xr.DataArray(dask.array.from_zarr(self.made("array")), names, ("face", "y", "x")), path, quiet=True)

    def _files(self, path):
        fs.export(self.made("stack"), path, quiet=True)
        (path / ".facescale.json").unlink()

    def _training(self):
        images, labels = datasets.load("yaleb", self.size)
        return images[-1000:], labels[-1000:]

    def _model(self, path):
        images, labels = self._training()
        fs.train(images, path, labels=labels, quiet=True)

    def _prior(self, path):
        fs.train_prior(self._training()[0], path, quiet=True)

    def _paper(self, path):
        fs.train_prior(self._training()[0], path, method="paper", quiet=True)

    def _moments(self, path):
        np.save(path, patch_loop.moments(self._training()[0]))

    def _small(self, path):
        fs.downscale(self.made("stack"), patch_loop.FACTOR, path, quiet=True)

    def _small_array(self, path):
        small = fs.open_faces(self.made("small"))["image"].to_numpy()
        zarr.create_array(path, data=small, chunks=(min(self.count, _CHUNK // 4), *small.shape[1:]))

    def _mask(self, path):
        Image.fromarray(np.indices(self.size[::-1])[0] < 0.7 * self.size[1]).save(path)

    def _known(self, photos):
        rows = np.arange(_ENROLLED) // photos
        return self._drawn(rows, (1, photos)), np.array([f"person-{row:07}" for row in rows])

    def _gallery(self, path, photos=1):
        images, labels = self._known(photos)
        fs.enroll(images, path, model=self.made("model"), labels=labels, quiet=True)

    def _usual(self, path, photos=1):
        images, labels = self._known(photos)
        pca = PCA(80).fit(self._training()[0].reshape(1000, -1).astype(np.float32))
        vectors, ids = pca.transform(images.reshape(_ENROLLED, -1).astype(np.float32)), np.arange(_ENROLLED).astype(str)
        np.savez(path, mean=pca.mean_, eigenfaces=pca.components_, vectors=vectors, labels=labels, ids=ids)

    def _album(self, path):
        self._gallery(path, 50)

    def _usual_album(self, path):
        self._usual(path, 50)

    def _enrolled(self, path):
        fs.enroll(self.made("stack"), path, model=self.made("model"), quiet=True)

    def _usual_enrolled(self, path):
        gallery = fs.load(self.made("enrolled"))
        np.savez(path, vectors=gallery.vectors, labels=gallery.labels.astype("S"), ids=gallery.ids.astype("S"))

    def _matches(self, path):
        fs.identify(self.made("stack"), self.made("gallery"), path, top=5, quiet=True)
