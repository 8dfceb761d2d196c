import http.server
import io
import logging
import random
import threading
import traceback

import dask
import fsspec
import pandas as pd
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given
from hypothesis import strategies as st

import facescale as fs
from facescale.errors import without_secrets
from facescale.store.location import Location


class Flaky(MemoryFileSystem):
    """Fails a share of its requests, half of them after they have had their effect."""

    protocol = "flaky"
    share, failures, chance = 0.0, 0, random.Random(0)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("flaky://"))


def _flaky(name):
    def request(self, *arguments, **options):
        luck = Flaky.chance.random()
        if luck >= Flaky.share / 2:
            answer = getattr(MemoryFileSystem(), name)(*arguments, **options)
        if luck >= Flaky.share:
            return answer
        Flaky.failures += 1
        raise ConnectionResetError(f"lost the connection to flaky://{arguments or options}")

    return request


for _name in ("info", "ls", "cat_file", "pipe_file", "cp_file", "rm_file", "_open"):
    setattr(Flaky, _name, _flaky(_name))
fsspec.register_implementation("flaky", Flaky, clobber=True)


def test_a_job_gives_the_same_matches_when_a_twentieth_of_its_requests_fail(job, tmp_path, monkeypatch):
    root = f"flaky://{tmp_path}"
    for name in Location.of(job.photos).files():
        Location.of(f"{root}/photos/{name}").write((job.photos / name).read_bytes())
    monkeypatch.setattr(Flaky, "share", 0.05)
    stack = fs.ingest(f"{root}/photos", f"{root}/stack")
    gallery = fs.enroll(job.enrolled, f"{root}/gallery", model=job.model, labels=job.enrolled_labels)
    for name, read in (("matches", pd.read_parquet), ("matches.csv", pd.read_csv)):
        fs.identify(stack, gallery, f"{root}/{name}")
        expected = read(fs.identify(job.photos, job.gallery, tmp_path / name)["path"])
        pd.testing.assert_frame_equal(read(f"memory://{tmp_path}/{name}"), expected)
    assert Flaky.failures > 20


def test_a_failed_listing_never_hides_a_subfolder(tmp_path, monkeypatch):
    names = [f"{number}/deep/a.png" for number in range(10, 40)]
    for name in names:
        Location.of(f"flaky://{tmp_path}/{name}").write(b"")
    monkeypatch.setattr(Flaky, "share", 0.2)
    assert list(Location.of(f"flaky://{tmp_path}").files()) == names


@given(st.binary(max_size=40), st.lists(st.tuples(st.integers(0, 45), st.integers(-1, 45)), max_size=5))
def test_a_stream_reads_as_a_file_does(data, steps):
    file = Location.of("memory://stream")
    file.write(data)
    with file.open() as ours, io.BytesIO(data) as theirs:
        assert ours.seek(0, io.SEEK_END) == len(data)
        for position, count in steps:
            for stream in (ours, theirs):
                stream.seek(position)
            assert (ours.read(count), ours.tell()) == (theirs.read(count), theirs.tell())


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("ftp://ada:hunter2@host/a", "ftp://host/a"),
        ("s3://KEY:hun/ter2@bucket/a", "s3://bucket/a"),
        ("read 'https://host/a.zip?X-Amz-Signature=hunter2&b=1' twice", "read 'https://host/a.zip' twice"),
        ("http://host:8000/photo@2x.png", "http://host:8000/photo@2x.png"),
        ("s3://bucket/ada@example.org/1.png", "s3://bucket/ada@example.org/1.png"),
        ("/photos/who?a=b.png", "/photos/who?a=b.png"),
    ],
)
def test_secrets_are_cut_from_urls_and_nothing_else_is(text, shown):
    assert without_secrets(text) == shown


def test_no_secret_reaches_a_message_a_traceback_or_a_log(job, tmp_path, cli, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    refused = cli("ingest", job.stack, "s3://KEY:hun/ter2@bucket/stack", "--debug", "--json")
    assert refused.status == 2
    assert "AWS_SECRET_ACCESS_KEY" in refused.err
    signed = Location.of("flaky://photos.zip?signature=hunter2")
    with pytest.raises(FileNotFoundError) as missing:
        signed.read()
    signed.write(b"")
    monkeypatch.setattr(Flaky, "share", 1.0)
    with dask.config.set({"facescale.storage-wait": 0}), pytest.raises(fs.FacescaleError, match="failed for") as caught:
        signed.read()
    assert "ter2" not in "".join([refused.err, refused.out, repr(signed), str(missing.value), caplog.text])
    assert "ter2" not in "".join(traceback.format_exception(caught.value))


def test_a_file_is_read_by_ranges_from_a_web_server(job):
    pytest.importorskip("aiohttp")
    data = (job.stack / "image" / "c.0.0.0").read_bytes()

    class Ranges(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            start, end = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.send_response(206)
            self.send_header("Content-Length", end + 1 - start)
            self.end_headers()
            self.wfile.write(data[start : end + 1])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Ranges) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        read = Location.of(f"http://127.0.0.1:{server.server_port}/chunk").read_ranges([(3, 9), (50, 60)])
        server.shutdown()
    assert read.tobytes() == data[3:9] + data[50:60]
