import gc
import gzip
import io
import shutil
import tarfile
import zipfile
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest

import facescale as fs
from benchmarks import datasets
from facescale.sources import archives
from facescale.store.location import Location
from tests.sources.support import held
from tests.support import contents, stack_images


def pack(file, files):
    if file.suffix == ".zip":
        method = {"stored": zipfile.ZIP_STORED, "lzma": zipfile.ZIP_LZMA}.get(file.stem, zipfile.ZIP_DEFLATED)
        with zipfile.ZipFile(file, "w", method) as archive:
            for name, data in files.items():
                archive.writestr(name, data)
        return file
    with tarfile.open(file, {".tar": "w", ".zst": "w", ".tgz": "w:gz"}.get(file.suffix, f"w:{file.suffix[1:]}")) as tar:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    if file.suffix == ".zst":
        file.write_bytes(pa.compress(file.read_bytes(), "zstd", asbytes=True))
    return file


@pytest.mark.parametrize("top", ["", "./", "photos/"])
@pytest.mark.parametrize(
    "name", ["a.zip", "stored.zip", "lzma.zip", "a.tar", "a.tgz", "a.tar.bz2", "a.tar.xz", "a.tar.zst"]
)
def test_an_archive_gives_the_folders_faces(job, tmp_path, name, top):
    files = {top + path: data for path, data in reversed(contents(job.photos).items())}
    file = pack(tmp_path / name, {"__MACOSX/._a.png": b"\0", **files, "README": b"Some faces, in folders."})
    remote = Location.of(f"memory://{file}")
    remote.write(file.read_bytes())
    assert held(file) == held(remote.url) == held(job.photos)
    assert fs.inspect(file)["ignored"] == 2


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_workers_read_an_archive_and_leave_nothing_behind(job, tmp_path, name, scheduler):
    file = pack(tmp_path / name, contents(job.photos))
    fs.ingest(file, tmp_path / "stack", scheduler=scheduler)
    fs.ingest(fs.open_faces(file)[{"face": slice(None, None, 2)}], tmp_path / "half", scheduler=scheduler)
    assert len(fs.enroll(file, tmp_path / "gallery", model=job.model, scheduler=scheduler)) == 100
    np.testing.assert_array_equal(stack_images(tmp_path / "stack"), job.training)
    np.testing.assert_array_equal(stack_images(tmp_path / "half"), job.training[::2])
    assert {path.name for path in tmp_path.iterdir()} == {name, "stack", "half", "gallery"}


def test_a_compressed_tar_is_decompressed_once(job, tmp_path):
    file, produced, read = pack(tmp_path / "a.tgz", contents(job.photos)), [], gzip.GzipFile.read

    def counted(*arguments):
        produced.append(read(*arguments))
        return produced[-1]

    with mock.patch.object(gzip.GzipFile, "read", counted):
        fs.ingest(file, tmp_path / "stack")
    assert 0 <= sum(map(len, produced)) - len(gzip.decompress(file.read_bytes())) < 2048


def test_links_in_a_tar_are_followed(job, tmp_path):
    photos = shutil.copytree(job.photos / "synthetic-0000", tmp_path / "photos" / "a").parent
    (photos / "a" / "hard.png").hardlink_to(photos / "a" / "000.png")
    (photos / "a" / "soft.png").symlink_to("../a/001.png")
    assert held(shutil.make_archive(tmp_path / "a", "tar", tmp_path, "photos")) == held(photos)


def test_a_zip_from_macos_keeps_its_accents(job, tmp_path):
    file = pack(tmp_path / "stored.zip", {"all/Zo--/1.png": contents(job.photos)["synthetic-0000/000.png"]})
    file.write_bytes(file.read_bytes().replace(b"Zo--", "Zoë".encode()))
    assert held(file)[1:] == (["Zoë/1.png"], ["Zoë"])


@pytest.mark.parametrize("name", ["a.zip", "a.tar", "a.tgz", "a.tar.xz", "a.tar.zst"])
@pytest.mark.parametrize("length", [0, 100, 5120, 5700])
def test_an_archive_that_is_cut_short_is_refused(job, tmp_path, name, length):
    file = pack(tmp_path / name, contents(job.photos))
    file.write_bytes(file.read_bytes()[:length])
    with pytest.raises(fs.DamagedError, match=name):
        fs.open_faces(file)


def test_a_damaged_header_does_not_end_a_tar_in_silence(job, tmp_path):
    data = pack(tmp_path / "a.tar", contents(job.photos)).read_bytes()
    (tmp_path / "a.tar").write_bytes(data.replace(b"050.png", b"05X.png"))
    with pytest.raises(fs.DamagedError):
        fs.open_faces(tmp_path / "a.tar")


def test_a_damaged_zip_member_is_a_bad_image(job, tmp_path):
    files = contents(job.photos)
    file = pack(tmp_path / "stored.zip", files)
    file.write_bytes(file.read_bytes().replace(files["synthetic-0001/007.png"][60:80], bytes(20)))
    with pytest.raises(fs.InputError, match=r"007\.png in .*stored\.zip: it is damaged"):
        fs.ingest(file, tmp_path / "stack")
    assert fs.ingest(file, tmp_path / "stack", skip_bad=True)["faces"] == 99


@pytest.mark.parametrize("name", ["a.zip", "a.tar.bz2"])
def test_an_archive_that_expands_too_far_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(archives, "ANY_EXPANSION", 1 << 20)
    with pytest.raises(fs.InputError, match="200 times its size"):
        fs.open_faces(pack(tmp_path / name, {"a.png": bytes(1 << 22)}))


@pytest.mark.parametrize(
    ("name", "options", "faces", "people"),
    [("att", [], 400, 40), ("yaleb", [], 2414, 38), ("lfwcrop", ["--labels", "filename"], 13233, 5749)],
)
def test_the_public_sets_are_ingested_as_they_come(real_faces, cli, tmp_path, name, options, faces, people):
    summary = cli("ingest", datasets.archive(name), tmp_path / "stack", *options, "--json").json
    assert (summary["faces"], summary["people"]) == (faces, people)
    images, labels = datasets.load(name)
    assert held(tmp_path / "stack")[::2] == (images.tobytes(), labels.tolist())


def test_a_refused_job_leaves_no_expanded_archive(job, tmp_path, cli):
    file = pack(tmp_path / "a.tgz", contents(job.photos))
    assert cli("ingest", file, tmp_path / "stack", "--workers", 1, "--label-pattern", "(none)").status == 2
    gc.collect()
    assert list(tmp_path.iterdir()) == [file]
