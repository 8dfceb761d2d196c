"""The job files that ship with facescale run as they are."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import facescale as fs
from tests.support import contents, write_folder

JOBS = Path(__file__).parents[1] / "jobs"


@pytest.fixture
def data(job, tmp_path, monkeypatch):
    monkeypatch.setenv("DATA", str(tmp_path))
    write_folder(tmp_path / "training", job.training[:20], job.training_labels[:20])
    return tmp_path


def test_training_then_identifying_finds_the_enrolled_photos(job, data, monkeypatch):
    monkeypatch.setenv("DAY", "monday")
    for folder in ("photos", "probes/monday"):
        write_folder(data / folder, job.enrolled[:12], job.enrolled_labels[:12])
    fs.run(JOBS / "train.toml")
    fs.run(JOBS / "identify.toml")
    matches = pd.read_parquet(data / "out/monday.parquet")
    first = matches[matches["rank"] == 1]
    assert (len(matches), first["match"].tolist()) == (12 * 5, first["probe"].tolist())


def test_upscaling_gives_what_the_function_gives(job, data):
    small = [np.asarray(Image.fromarray(face).reduce(3)) for face in job.probes[:6]]
    write_folder(data / "small", small, job.probe_labels[:6])
    assert [step["size"] for step in fs.run(JOBS / "upscale.toml", dry_run=True)["steps"]] == [(21, 24)] * 2
    fs.run(JOBS / "upscale.toml")
    fs.upscale(data / "small", data / "out/prior.zarr", data / "own")
    assert contents(data / "out/upscaled") == contents(data / "own")
    assert {step["status"] for step in fs.run(JOBS / "upscale.toml")["steps"]} == {"skipped"}
