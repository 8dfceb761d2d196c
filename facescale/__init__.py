"""Identify millions of face images against large galleries, on a laptop or a Dask cluster.

Each name is imported when it is first used, so that a command loads only the libraries that it needs.
"""

from facescale.errors import DamagedError, ExistsError, FacescaleError, InputError, MissingError
from facescale.version import __version__
lazy from facescale.api import plot
lazy from facescale.api.demo import demo, synthetic_faces
lazy from facescale.api.evaluate import Evaluation, evaluate, split
lazy from facescale.api.faces import export, ingest, open_faces
lazy from facescale.api.gallery import Gallery, enroll
lazy from facescale.api.identify import identify
lazy from facescale.api.job import run
lazy from facescale.api.model import Model, train
lazy from facescale.api.prior import Prior, train_prior
lazy from facescale.api.reconstruct import error_ratio, reconstruct
lazy from facescale.api.restore import downscale, fill, psnr, upscale
lazy from facescale.api.stored import inspect, load
lazy from facescale.api.upkeep import duplicates, remove
lazy from facescale.api.written import Written

__all__ = [
    "DamagedError",
    "Evaluation",
    "ExistsError",
    "FacescaleError",
    "Gallery",
    "InputError",
    "MissingError",
    "Model",
    "Prior",
    "Written",
    "__version__",
    "demo",
    "downscale",
    "duplicates",
    "enroll",
    "error_ratio",
    "evaluate",
    "export",
    "fill",
    "identify",
    "ingest",
    "inspect",
    "load",
    "open_faces",
    "plot",
    "psnr",
    "reconstruct",
    "remove",
    "run",
    "split",
    "synthetic_faces",
    "train",
    "train_prior",
    "upscale",
]
