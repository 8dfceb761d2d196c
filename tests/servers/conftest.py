"""Tests beside real servers, which `.ci/servers` starts. Without them, these are skipped."""

import os
import uuid
from types import SimpleNamespace

import pandas as pd
import pytest

import facescale as fs


@pytest.fixture
def bucket():
    """The URL of a new bucket."""
    if "FACESCALE_TEST_S3_METRICS" not in os.environ:
        pytest.skip("no S3 server: run .ci/servers")
    assert os.environ["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
    import s3fs

    name = f"faces-{uuid.uuid4().hex[:12]}"
    s3fs.S3FileSystem().mkdir(name)
    return f"s3://{name}"


@pytest.fixture
def slurm():
    if "FACESCALE_TEST_SLURM" not in os.environ:
        pytest.skip("no Slurm: run .ci/servers")


@pytest.fixture(scope="session")
def day(job, tmp_path_factory):
    """The folder that the cluster templates expect, and the matches that threads give."""
    data = tmp_path_factory.mktemp("data")
    stack = fs.ingest(job.probes.repeat(5, axis=0), data / "out/monday.zarr")
    gallery = fs.enroll(job.enrolled, data / "out/gallery.zarr", model=job.model, labels=job.enrolled_labels)
    return SimpleNamespace(data=data, matches=pd.read_parquet(fs.identify(stack, gallery, data / "expected", top=5)))
