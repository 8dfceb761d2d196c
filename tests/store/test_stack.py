import json
import shutil

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import facescale as fs
from facescale.store.stack import block_length
from tests.support import stack_images


@pytest.fixture
def stack(job, tmp_path):
    return shutil.copytree(job.stack, tmp_path / "copy [1]*.zarr")


@pytest.mark.filterwarnings("error")
def test_xarray_and_zarr_open_what_is_stored(job):
    np.testing.assert_array_equal(stack_images(job.stack), job.probes)
    np.testing.assert_array_equal(zarr.open(job.model, mode="r")["eigenfaces"][:12], fs.load(job.model).eigenfaces)
    (segment,) = zarr.open(job.gallery, mode="r")["segments"].group_values()
    np.testing.assert_array_equal(segment["vectors"][:], fs.load(job.gallery).vectors)


@given(faces=st.integers(1, 10**9), width=st.integers(1, 256), height=st.integers(1, 256))
def test_blocks_fit_in_memory_and_waste_little(faces, width, height):
    length = block_length(faces, (width, height))
    assert length * width * height <= 1 << 27
    assert -faces % length < max(2, faces / 16)


def test_black_faces_are_stored(tmp_path):
    stack = fs.ingest(np.zeros((70, 5, 6), np.uint8), tmp_path / "stack")
    assert not fs.open_faces(stack)["image"].to_numpy().any()


DAMAGE = {
    "deleted": lambda file: file.unlink(),
    "cut short": lambda file: file.write_bytes(file.read_bytes()[:100]),
    "changed": lambda file: file.write_bytes(bytes(byte ^ 1 for byte in file.read_bytes())),
    "swapped": lambda file: shutil.copy(file.with_name(file.name.replace("1", "2")), file),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["image/c.0.0.1", "checksum/c.1.0.0", "names/1.arrow"])
def test_damage_is_reported_by_file_and_leaves_no_matches(cli, job, stack, tmp_path, name, damage):
    DAMAGE[damage](stack / name)
    for result in cli("identify", stack, job.gallery, tmp_path / "matches"), cli("inspect", stack, "--verify"):
        assert (result.status, f"{name} is damaged" in result.err) == (2, True)
    assert not (tmp_path / "matches").exists()


def test_a_stack_replaced_under_a_lazy_result_is_noticed(job, stack):
    faces = fs.open_faces(stack)
    fs.ingest(job.probes[::-1], stack, overwrite=True)
    with pytest.raises(fs.DamagedError, match="replaced while in use"):
        faces.compute()
    np.testing.assert_array_equal(fs.open_faces(stack)["image"], job.probes[::-1])


def test_a_newer_format_is_refused_by_name(stack):
    root = json.loads((stack / "zarr.json").read_text())
    root["attributes"]["facescale"] |= {"format": 99, "version": "9.9"}
    (stack / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(fs.InputError, match=r"format 99, from facescale 9\.9"):
        fs.open_faces(stack)
