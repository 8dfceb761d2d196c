"""No Kubernetes runs here. The DaskJob meets the operator's schema, and its containers' commands run on loopback."""

import os
import re
import socket
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import pandas as pd
import pytest
import yaml

import facescale as fs
from tests.cluster import Processes
from tests.support import write_folder

ROOT = Path(__file__).parents[2]
JOB = yaml.safe_load((ROOT / "cluster/kubernetes/daskjob.yaml").read_text())


def closed(schema):
    """Kubernetes drops a field that it does not know, so a misspelt one must fail here."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: closed(value) for key, value in schema.items()}
    return (
        {"additionalProperties": False, **schema}
        if schema.get("type") == "object" and "properties" in schema
        else schema
    )


def test_the_job_meets_the_operators_schema():
    jsonschema, operator = pytest.importorskip("jsonschema"), pytest.importorskip("dask_kubernetes")
    crd = files(operator) / "operator/deployment/helm/dask-kubernetes-operator/crds/daskjob.yaml"
    definition = yaml.safe_load(crd.read_text())["spec"]
    (version,) = definition["versions"]
    assert (JOB["apiVersion"], JOB["kind"]) == (f"{definition['group']}/{version['name']}", definition["names"]["kind"])
    validator = jsonschema.Draft4Validator(closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    validator.validate(JOB["spec"])
    assert not validator.is_valid(yaml.safe_load(yaml.dump(JOB["spec"]).replace("volumeMounts", "volumeMount")))


def test_the_image_is_built_from_files_that_exist():
    copies = re.findall(r"^COPY (.*) \S+$", (ROOT / "cluster/kubernetes/Dockerfile").read_text(), re.MULTILINE)
    assert "cluster/dask.yaml" in copies
    assert all((ROOT / name).exists() for names in copies for name in names.split())


def test_the_containers_commands_run_the_job_over_tls_and_refuse_other_keys(job, bucket, tmp_path):
    import s3fs

    model = fs.train(job.photos, size="74x90", method="bpim", components=6, restarts=1)
    gallery = fs.enroll(job.enrolled, f"{bucket}/out/gallery.zarr", model=model, labels=job.enrolled_labels)
    probes = write_folder(tmp_path / "probes", job.probes[:40], job.probe_labels[:40])
    s3fs.S3FileSystem().put(str(probes), f"{bucket}/probes/2026-05-01", recursive=True)
    for keys in ("tls", "other"):
        subprocess.run([ROOT / "cluster/make-keys", tmp_path / keys], check=True, capture_output=True)
        settings = (ROOT / "cluster/dask.yaml").read_text().replace("/etc/facescale/tls", str(tmp_path / keys))
        (tmp_path / f"{keys}.yaml").write_text(settings)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = str(unused.getsockname()[1])
    here = {"facescale-scheduler": "127.0.0.1", "8786": port, "s3://faces": bucket}
    here["/etc/facescale/job/job.toml"] = str(ROOT / "jobs/identify.toml")

    def start(pod, *more, keys="tls", **variables):
        text = yaml.dump(pod["spec"]["containers"][0])
        container = yaml.safe_load(re.sub("|".join(here), lambda found: here[found[0]], text))
        variables = {
            "DASK_WORKER_NAME": "worker",
            **{v["name"]: v["value"] for v in container.get("env", ())},
            **variables,
        }
        program, *line = [re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], word) for word in container["args"]]
        environment = os.environ | variables | {"DASK_CONFIG": str(tmp_path / f"{keys}.yaml")}
        return processes.start(Path(sys.executable).with_name(program), *line, *more, env=environment)

    with Processes() as processes:
        cluster = JOB["spec"]["cluster"]["spec"]
        for pod in ("scheduler", "worker"):
            start(cluster[pod], "--host", "127.0.0.1")
        assert start(JOB["spec"]["job"]).wait(120) == 0
        impatient = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1 s", "DAY": "2026-05-01/synthetic-0020"}
        assert start(JOB["spec"]["job"], keys="other", **impatient).wait(120) == 1
    expected = pd.read_parquet(fs.identify(probes, gallery, tmp_path / "matches", top=5))
    pd.testing.assert_frame_equal(pd.read_parquet(f"{bucket}/out/2026-05-01.parquet"), expected)
