import json
import os
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import facescale as fs
from facescale.cli.main import run
from facescale.kernels.processor import instruction_set
from facescale.sources.synthetic import synthetic_faces
from tests.support import SIZE, write_folder

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.register_profile("long", settings.get_profile("seeded"), derandomize=False, max_examples=2000)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def job(tmp_path_factory):
    """A small finished job, which tests must leave as it is."""
    folder = tmp_path_factory.mktemp("job")
    training, training_labels = synthetic_faces(range(20), 5, SIZE)
    images, labels = synthetic_faces(range(20, 50), 6, SIZE)
    labels, known = np.array(labels), (np.arange(len(images)) % 6 < 2) & (np.arange(len(images)) < 150)
    job = SimpleNamespace(training=training, training_labels=training_labels, enrolled=images[known])
    job.enrolled_labels, job.probes, job.probe_labels = labels[known], images[~known], labels[~known]
    job.photos = write_folder(folder / "photos", training, training_labels)
    job.stack, job.model, job.gallery = (folder / f"{name}.zarr" for name in ("probes", "model", "gallery"))
    fs.ingest(job.probes, job.stack, labels=job.probe_labels)
    fs.train(job.photos, job.model, method="bpim", components=12, restarts=2)
    fs.enroll(job.enrolled, job.gallery, model=job.model, labels=job.enrolled_labels)
    return job


@pytest.fixture
def cli(capsys):
    """Run a command in this process."""

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, json=json.loads(out) if "--json" in arguments else None)

    return call


@pytest.fixture(params=["blas", "integer"])
def kernel(request, monkeypatch):
    """Whether the integer kernels are in use. A test runs both ways."""
    if request.param == "integer" and not instruction_set():
        pytest.skip("this processor has neither AVX2 nor AVX-512 VNNI")
    monkeypatch.setenv("FACESCALE_KERNEL", request.param)
    return request.param == "integer"


@pytest.fixture(scope="session")
def real_faces():
    if not os.environ.get("FACESCALE_DATASETS"):
        pytest.skip("FACESCALE_DATASETS does not name the folder of public face sets")


@pytest.fixture(scope="session")
def scheduler(tmp_path_factory):
    """The scheduler file of a real cluster: a scheduler and two workers, each a process of its own."""
    from tests.cluster import running_cluster

    with running_cluster(tmp_path_factory.mktemp("cluster")) as file:
        yield file


@pytest.fixture(params=["threads", "workers", "scheduler"])
def way(request):
    """The options for each way of running."""
    if request.param == "scheduler":
        return {"scheduler": request.getfixturevalue("scheduler")}
    return {"workers": 2} if request.param == "workers" else {}
