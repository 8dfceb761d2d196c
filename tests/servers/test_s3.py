import contextlib
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import dask
import fsspec
import numpy as np
import pandas as pd
import pytest

import facescale as fs
from facescale.sources.synthetic import synthetic_faces
from facescale.store.location import Location
from tests.cluster import Processes, until
from tests.servers.proxy import FAULTS, at_random, failing
from tests.support import contents, write_folder

JOB = """
step = [
    {run = "ingest", faces = "photos", stack = "out/training.zarr"},
    {run = "train", faces = "out/training.zarr", model = "out/model.zarr", method = "bpim", components = 8},
    {run = "enroll", faces = "staff.npz", gallery = "out/gallery.zarr", model = "out/model.zarr"},
    {run = "ingest", faces = "probes.npy", stack = "out/probes.zarr"},
    {run = "identify", faces = "out/probes.zarr", gallery = "out/gallery.zarr", matches = "out/matches", top = 3},
    {run = "identify", faces = "out/probes.zarr", gallery = "out/gallery.zarr", matches = "out/matches.csv"},
]
"""


@contextlib.contextmanager
def through_proxy(choose):
    """Processes started in the block, and new file systems, reach the server through a failing proxy."""
    with failing(os.environ["AWS_ENDPOINT_URL"], choose) as proxy:
        # botocore's own attempts would hide whether ours work.
        environment = {"AWS_ENDPOINT_URL": proxy.url, "AWS_MAX_ATTEMPTS": "1"}
        with (
            mock.patch.dict(os.environ, environment),
            mock.patch.dict(fsspec.get_filesystem_class("s3")._cache, clear=True),
        ):
            yield proxy


def copy(source, target):
    for name in Location.of(source).files():
        (Location.of(target) / name).write((Location.of(source) / name).read())


def command(*arguments, **environment):
    line = [sys.executable, "-m", "facescale", *map(str, arguments)]
    return subprocess.run(line, env=os.environ | environment, capture_output=True, text=True, timeout=200)


@pytest.mark.parametrize(("share", "way"), [(0, []), (0.05, ["--workers", "2"])])
def test_a_job_that_lives_on_s3_gives_the_local_matches_though_requests_fail(job, bucket, tmp_path, share, way):
    local = tmp_path / "local"
    write_folder(local / "photos", job.training[:40], job.training_labels[:40])
    np.savez(local / "staff.npz", images=job.enrolled, labels=job.enrolled_labels)
    np.save(local / "probes.npy", job.probes)
    (local / "job.toml").write_text(JOB)
    copy(local, f"{bucket}/[a] b")
    fs.run(local / "job.toml")
    with through_proxy(at_random(share)) as proxy:
        first, again = (command("run", f"{bucket}/[a] b/job.toml", *way) for _ in range(2))
    assert (first.returncode, again.stderr.count("skipped")) == (0, 6), first.stderr + again.stderr
    assert set(proxy.counts) == {None, *(FAULTS if share else ())}
    print(dict(proxy.counts))
    copy(f"{bucket}/[a] b/out", tmp_path / "out")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/matches"), pd.read_parquet(local / "out/matches"))
    stored = contents(tmp_path / "out")
    assert stored["matches.csv"] == (local / "out/matches.csv").read_bytes()
    assert not [name for name in stored if ".unfinished" in name]
    for secret in (os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]):
        assert secret not in first.stderr
        assert not [name for name, data in stored.items() if secret.encode() in data]


def test_a_killed_driver_goes_on_from_its_parts_on_s3(job, bucket, tmp_path):
    stack, out = fs.ingest(job.probes.repeat(5, axis=0), f"{bucket}/probes.zarr")["path"], f"{bucket}/matches"
    expected = pd.read_parquet(fs.identify(job.probes.repeat(5, axis=0), job.gallery, tmp_path / "matches"))
    for folder, files in ((f"{out}.unfinished", 6), (out, 1)):  # during the work, and while it is put in place
        with Processes() as processes:
            processes.start(sys.executable, "-m", "facescale", "identify", stack, job.gallery, out, "--quiet")
            until(lambda folder=folder, files=files: len(Location.of(folder).entries()) >= files, pause=0)
        with contextlib.suppress(ValueError, OSError):
            assert pd.read_parquet(out, storage_options={"use_listings_cache": False}).equals(expected)
    fs.identify(stack, job.gallery, out, overwrite=True)
    copy(out, tmp_path / "copy")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "copy"), expected)


def test_identifying_moves_less_than_a_twentieth_of_the_stack(bucket, tmp_path):
    def sent():
        with urllib.request.urlopen(os.environ["FACESCALE_TEST_S3_METRICS"]) as page:
            found = re.search(rf'traffic_sent_bytes_total{{bucket="{bucket[5:]}"}} (\S+)', page.read().decode())
        return float(found[1]) if found else 0

    images, labels = synthetic_faces(range(40), 5, (74, 90))
    model = fs.train(images, labels=labels, method="bpim", components=80, pixels=160, restarts=1)
    gallery = fs.enroll(images[::5], f"{bucket}/gallery.zarr", model=model)
    probes = np.resize(images, (16_000, 90, 74))
    stack = fs.ingest(probes, f"{bucket}/probes.zarr")
    before = sent()
    fs.identify(stack, gallery, tmp_path / "matches")
    moved = sent() - before
    print(f"{moved:,.0f} of {probes.nbytes:,} bytes: {moved / probes.nbytes:.2%}")
    assert 160 * len(probes) <= moved < 0.05 * probes.nbytes
    expected = fs.identify(probes, gallery).compute()
    assert pd.read_parquet(tmp_path / "matches")["match"].tolist() == expected["match"].tolist()


def test_of_many_exclusive_writes_exactly_one_lands(bucket):
    def create(file, number):
        with contextlib.suppress(FileExistsError):
            file.write(str(number).encode(), exclusive=True)
            return number

    with through_proxy(at_random(0.3)), ThreadPoolExecutor(8) as pool:
        for round_ in range(8):
            file = Location.of(f"{bucket}/{round_}")
            winners = [n for n in pool.map(create, [file] * 8, range(8)) if n is not None]
            assert winners == [int(file.read())]


def test_concurrent_enrolments_all_land(job, bucket):
    gallery, groups = f"{bucket}/gallery.zarr", np.array_split(np.arange(len(job.enrolled)), 6)

    def enroll(rows):
        fs.enroll(
            job.enrolled[rows], gallery, model=job.model, labels=job.enrolled_labels[rows], id_prefix=f"{rows[0]}-"
        )

    with through_proxy(at_random(0.05)), ThreadPoolExecutor(6) as pool:
        list(pool.map(enroll, groups))
    found, expected = fs.load(gallery), fs.load(job.gallery)
    assert sorted(zip(found.labels, found.vectors.tolist(), strict=True)) == sorted(
        zip(expected.labels, expected.vectors.tolist(), strict=True)
    )
    assert fs.inspect(gallery, verify=True)["verified"]


def test_wrong_keys_a_missing_bucket_and_dead_storage_are_named(job, bucket):
    refused = command("identify", job.stack, job.gallery, f"{bucket}/m", "--debug", AWS_SECRET_ACCESS_KEY="dummy-wrong")
    assert refused.returncode == 2
    assert "Check the keys" in refused.stderr
    assert "dummy-wrong" not in refused.stderr
    with pytest.raises(fs.MissingError, match="does not exist"):
        fs.identify(f"{bucket}-not/probes.zarr", job.gallery)
    patience = dask.config.set({"facescale.storage-wait": "0.2 s"})
    with patience, through_proxy(lambda request: "500"), pytest.raises(fs.FacescaleError, match=r"failed for 0\.2 s"):
        fs.ingest(job.stack, f"{bucket}/stack")


def test_a_worker_with_a_folder_of_its_own_under_the_same_path_is_named(job, bucket, tmp_path):
    from tests.cluster import Cluster

    stack = shutil.copytree(job.stack, tmp_path / "private" / "probes.zarr")
    hiding = f"mount -t tmpfs -o size=8k tmpfs {stack.parent} && mkdir {stack.parent}/matches.unfinished"
    with Cluster(tmp_path) as cluster:
        cluster.worker(prefix=["unshare", "--mount", "sh", "-c", f'{hiding} && exec "$@"', "sh"])
        with pytest.raises(fs.FacescaleError, match=f"cannot see {stack}"):
            fs.identify(stack, job.gallery, f"{bucket}/matches", scheduler=cluster.file)
        with pytest.raises(fs.FacescaleError, match="does not share"):
            fs.identify(job.stack, job.gallery, stack.parent / "matches", scheduler=cluster.file)
