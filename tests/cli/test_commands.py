import shutil
import subprocess
import sys

import pandas as pd
import pytest
from PIL import Image

import facescale as fs
from facescale.runtime import progress
from tests.support import contents


@pytest.fixture
def here(job, tmp_path, monkeypatch):
    """A folder with a finished job and some bad input in it."""
    monkeypatch.chdir(tmp_path)
    for name in ("photos", "stack", "model", "gallery"):
        shutil.copytree(getattr(job, name), name)
    fs.identify("stack", "gallery", "matches")
    for name in ("empty", "mixed", "broken", "mine"):
        (tmp_path / name).mkdir()
    Image.new("L", (21, 24)).save("mixed/a.png")
    Image.new("L", (24, 21)).save("mixed/b.png")
    (tmp_path / "broken" / "a.jpg").write_text("no image")
    (tmp_path / "mine" / "thesis.txt").write_text("years of work")
    (tmp_path / "mine.csv").write_text("name,phone\n")
    return tmp_path


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ingest nowhere out", "nowhere does not exist"),
        ("identify stack nowhere out", "nowhere does not exist"),
        ("enroll photos out --model nowhere", "nowhere does not exist"),
        ("enroll photos out", "--model"),
        ("ingest empty out", "holds no images"),
        ("ingest broken out --size 9x9", "a.jpg: it is not in a known image format"),
        ("enroll broken out --model model", "a.jpg"),
        ("ingest mixed out", "b.png is 24x21, but a.png is 21x24"),
        ("ingest photos out --size 74", "width and height"),
        ("ingest photos out --size 300x300", "256x256"),
        ("train photos out --components 200", "allow at most 199"),
        ("train photos out --components 20 --pixels 10", "at least --components"),
        ("train photos out --method best", "--method"),
        ("identify stack gallery out --top 0", "--top"),
        ("identify stack gallery out --threshold nan", "--threshold"),
        ("identify stack gallery out --workers 2 --scheduler x", "only one"),
        ("identify stack gallery", "MATCHES"),
        ("identify gallery stack out", "stack is a stack, not a gallery"),
        ("identify stack model out", "model is a model, not a gallery"),
        ("identify matches gallery stack", "not faces"),
        ("train model photos", "model is a model, not faces"),
        ("ingest stack photos --overwrite", "only a stack may be replaced"),
        ("enroll photos model --model gallery", "is a model, not a gallery"),
        ("enroll photos mine --model model", "exists and is not a gallery"),
        ("enroll photos gallery --overwrite", "--overwrite"),
        ("ingest photos stack", "Use --overwrite"),
        ("train photos model", "Use --overwrite"),
        ("identify stack gallery matches", "Use --overwrite"),
        ("train photos gallery --overwrite", "is a gallery"),
        ("ingest stack stack --overwrite", "also an input"),
        ("identify stack gallery gallery/matches", "inside the input"),
        ("identify stack gallery . --overwrite", "also an input"),
        ("identify stack gallery mine --overwrite", "mine exists"),
        ("identify stack gallery mine.csv --overwrite", "mine.csv exists"),
        ("export stack mine --overwrite", "mine exists"),
        ("export stack mine.csv/out", "is a file"),
        ("demo mine --overwrite", "not empty"),
    ],
)
def test_a_wrong_call_gets_one_line_and_harms_nothing(cli, here, line, message):
    before = contents(here)
    result = cli(*line.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
    assert contents(here) == before


def test_the_whole_job_reports_on_standard_error_and_gives_json_on_request(cli, job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(progress, "_FIRST_LINE", 0)
    result = cli("ingest", job.photos, "stack.zarr", "--size", "14x16")
    assert (result.status, result.out) == (0, "")
    assert "Found 20 people" in result.err
    assert "100 of 100 faces" in result.err
    assert cli("train", "stack.zarr", "model.zarr", "--components", 9, "--no-mirror", "--json").json["components"] == 9
    assert cli("enroll", job.photos, "gallery.zarr", "--model", "model.zarr", "--json").json["added"] == 100
    result = cli("identify", job.photos, "gallery.zarr", "matches.csv", "--top", 2, "--quiet")
    assert (result.status, result.out, result.err) == (0, "", "")
    assert pd.read_csv("matches.csv").query("rank == 1").eval("probe == match").all()
    assert cli("export", "stack.zarr", "out", "--json").json["faces"] == 100
    for path in ("stack.zarr", "model.zarr", "gallery.zarr", "out", job.photos):
        assert cli("inspect", path, "--verify", "--json").json["faces"] == 100
    assert cli("inspect", "matches.csv", "--json").json["kind"] == "matches"
    assert "size: 14x16" in cli("inspect", "stack.zarr").out


def test_only_debug_shows_a_traceback(cli, tmp_path):
    assert "Traceback" in cli("inspect", tmp_path / "nowhere", "--debug").err
    assert cli("inspect", tmp_path / "nowhere", "--json").json["status"] == 2


@pytest.mark.parametrize(("error", "status"), [(KeyboardInterrupt, 130), (OSError(28, "No space left"), 1)])
def test_other_failures_have_their_own_status(cli, job, tmp_path, monkeypatch, error, status):
    def fail(*arguments):
        raise error

    monkeypatch.setattr("facescale.store.stack.StoredBlock.write", fail)
    assert cli("ingest", job.photos, tmp_path / "stack").status == status


def test_the_demo_says_that_its_faces_are_synthetic(cli, tmp_path):
    result = cli("demo", tmp_path / "demo")
    matches = pd.read_parquet(tmp_path / "demo" / "matches.parquet").query("rank == 1 and probe_enrolled")
    assert "synthetic" in result.out
    for text in (result.out, (tmp_path / "demo" / "report.html").read_text()):
        assert f"{(matches['label'] == matches['probe_label']).mean():.1%}" in text


def test_identifying_loads_no_library_that_it_does_not_need(job, tmp_path):
    line = [sys.executable, "-X", "importtime", "-m", "facescale", "identify", job.stack, job.gallery, tmp_path / "m"]
    imported = {
        row.split("|")[-1].strip()
        for row in subprocess.check_output(line, stderr=subprocess.STDOUT, text=True).splitlines()
    }
    assert "numpy" in imported
    assert not imported & {"pandas", "xarray", "distributed", "scipy", "numba", "zarr"}
