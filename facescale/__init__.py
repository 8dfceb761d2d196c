"""Identify millions of face images against large galleries, on a laptop or a Dask cluster.

Each name is imported when it is first used, so that a command loads only the libraries that it needs.
"""

import importlib
from typing import TYPE_CHECKING, Any

from facescale.errors import DamagedError, ExistsError, FacescaleError, InputError, MissingError
from facescale.version import __version__

if TYPE_CHECKING:
    from facescale.api import plot as plot
    from facescale.api.demo import demo as demo
    from facescale.api.demo import synthetic_faces as synthetic_faces
    from facescale.api.evaluate import Evaluation as Evaluation
    from facescale.api.evaluate import evaluate as evaluate
    from facescale.api.evaluate import split as split
    from facescale.api.faces import export as export
    from facescale.api.faces import ingest as ingest
    from facescale.api.faces import open_faces as open_faces
    from facescale.api.gallery import Gallery as Gallery
    from facescale.api.gallery import enroll as enroll
    from facescale.api.identify import identify as identify
    from facescale.api.job import run as run
    from facescale.api.model import Model as Model
    from facescale.api.model import train as train
    from facescale.api.prior import Prior as Prior
    from facescale.api.prior import train_prior as train_prior
    from facescale.api.reconstruct import error_ratio as error_ratio
    from facescale.api.reconstruct import reconstruct as reconstruct
    from facescale.api.restore import downscale as downscale
    from facescale.api.restore import fill as fill
    from facescale.api.restore import psnr as psnr
    from facescale.api.restore import upscale as upscale
    from facescale.api.stored import inspect as inspect
    from facescale.api.stored import load as load
    from facescale.api.upkeep import duplicates as duplicates
    from facescale.api.upkeep import remove as remove
    from facescale.api.written import Written as Written

_MODULES = {
    "demo": ["demo", "synthetic_faces"],
    "evaluate": ["Evaluation", "evaluate", "split"],
    "reconstruct": ["error_ratio", "reconstruct"],
    "upkeep": ["duplicates", "remove"],
    "faces": ["export", "ingest", "open_faces"],
    "gallery": ["Gallery", "enroll"],
    "identify": ["identify"],
    "model": ["Model", "train"],
    "job": ["run"],
    "prior": ["Prior", "train_prior"],
    "restore": ["downscale", "fill", "psnr", "upscale"],
    "stored": ["inspect", "load"],
    "written": ["Written"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = ["DamagedError", "ExistsError", "FacescaleError", "InputError", "MissingError", "__version__"]
__all__ += ["plot", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "plot":
        return importlib.import_module("facescale.api.plot")
    if name not in _HOMES:
        raise AttributeError(f"module 'facescale' has no attribute {name!r}")
    return getattr(importlib.import_module(f"facescale.api.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
