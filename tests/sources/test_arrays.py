import dask
import dask.array
import numpy as np
import pytest
import scipy.io
import xarray as xr
import zarr

import facescale as fs
from facescale.store.location import Location
from tests.sources.support import held
from tests.support import stack_images

FORMS = {
    "0 to 1": lambda faces: faces / 255,
    "0 to 255": lambda faces: faces.astype(np.float32),
    "int64": lambda faces: faces.astype(np.int64),
    "big-endian": lambda faces: faces.astype(">i2"),
    "fortran": np.asfortranarray,
    "colour last": lambda faces: np.stack([faces] * 3, axis=3),
    "colour first": lambda faces: np.stack([faces] * 3, axis=1),
    "one channel": lambda faces: faces[..., None],
}
SAVERS = {
    "a.npy": np.save,
    "a.npz": lambda path, array: np.savez(path, images=array),
    "packed.npz": lambda path, array: np.savez_compressed(path, images=array),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("remote", [False, True])
def test_every_form_of_an_array_gives_the_plain_faces(job, tmp_path, form, name, remote):
    SAVERS[name](tmp_path / name, FORMS[form](job.probes))
    source = Location.of(f"memory://{tmp_path}/{name}" if remote else tmp_path / name)
    source.write((tmp_path / name).read_bytes())
    np.testing.assert_array_equal(fs.open_faces(source.url)["image"], job.probes)


def test_ids_and_labels_come_with_an_npz_file(job, tmp_path):
    np.savez(tmp_path / "a.npz", images=job.probes[:3], labels=["007", "", "a much longer name"], ids=[7, 8, 9])
    faces = fs.open_faces(fs.ingest(tmp_path / "a.npz", tmp_path / "stack"))
    assert faces["id"].values.tolist() == ["7", "8", "9"]
    assert faces["label"].values.tolist() == ["007", None, "a much longer name"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"faces": np.zeros((2, 5, 5))}, "--array"),
        ({"images": np.zeros((2, 5, 5)), "labels": ["a"]}, "2 faces, but its labels"),
        ({"images": np.zeros((2, 5, 5)), "labels": np.array(["a", None])}, "dtype=str"),
        ({"images": np.zeros((0, 5, 5))}, "no faces"),
        ({"images": np.zeros((50, 40, 3))}, "For one image"),
        ({"images": np.zeros((1, 300, 300))}, "--size"),
        ({"images": np.full((2, 5, 5), 4000)}, "--white"),
        ({"images": np.linspace(-1, 1, 25).reshape(1, 5, 5)}, "Black must be 0"),
        ({"images": np.stack([np.ones((5, 5)), np.full((5, 5), np.nan)])}, "face 1 .* NaN"),
    ],
)
def test_an_ambiguous_array_is_refused_with_its_cause(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(fs.InputError, match=message):
        fs.ingest(tmp_path / "a.npz", tmp_path / "stack")


def test_white_settles_the_range(job):
    np.testing.assert_array_equal(fs.open_faces(job.probes * np.uint16(257), white=65535)["image"], job.probes)


def test_a_truncated_file_is_refused(job, tmp_path):
    np.save(tmp_path / "a.npy", job.probes)
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-1])
    with pytest.raises(fs.DamagedError, match="cut short"):
        fs.open_faces(tmp_path / "a.npy")


def test_another_programs_zarr_array_is_a_source(job, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=job.probes, chunks=(50, 10, 10))
    np.testing.assert_array_equal(stack_images(fs.ingest(tmp_path / "a.zarr", tmp_path / "stack")["path"]), job.probes)


def test_a_changed_dataset_is_read_as_changed(job, tmp_path):
    faces = fs.open_faces(job.stack)
    changed = faces.assign(image=255 - faces["image"]).isel(face=slice(None, None, -3))
    again = fs.open_faces(fs.ingest(changed, tmp_path / "stack"))
    np.testing.assert_array_equal(again["image"], 255 - job.probes[::-3])
    assert again["label"].values.tolist() == job.probe_labels[::-3].tolist()
    relabelled = fs.open_faces(faces.assign_coords(label=("face", ["x"] * len(job.probes))))
    assert set(relabelled["label"].values) == {"x"}


def test_a_dataset_cannot_be_written_over_its_own_stack(job, tmp_path):
    stack = fs.ingest(job.probes, tmp_path / "stack")
    with pytest.raises(fs.ExistsError, match="also an input"):
        fs.ingest(fs.open_faces(stack).isel(face=[0, 5]), stack, overwrite=True)


def test_encoding_keeps_the_kind_of_array_and_stays_lazy(job):
    model = fs.load(job.model)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
        lazy = model.encode(dask.array.from_array(job.probes / 255, chunks=(40, 9, 9)))
        labelled = model.encode(fs.open_faces(job.stack))
        turned = model.encode(xr.open_zarr(job.stack)["image"])
    for vectors in (lazy, labelled, turned):
        np.testing.assert_array_equal(vectors.compute(), model.encode(job.probes))
    assert labelled["label"].values.tolist() == job.probe_labels.tolist()
    np.testing.assert_array_equal(model.encode(job.probes[3]), model.encode(job.probes)[3])


ORDERS = {
    "y,x,face": lambda faces: faces.transpose(1, 2, 0),
    "nwh": lambda faces: faces.transpose(0, 2, 1),
    "y,x,colour,face": lambda faces: np.stack([faces.transpose(1, 2, 0)] * 3, axis=2),
    "face,y=24*x=21": lambda faces: faces.reshape(len(faces), -1),
    "x=21*y=24,face": lambda faces: faces.T.reshape(-1, len(faces)),
}


@pytest.mark.parametrize("axes", ORDERS)
def test_axes_settle_any_order_wherever_the_array_is(job, tmp_path, axes):
    array, remote = np.ascontiguousarray(ORDERS[axes](job.probes)), Location.of(f"memory://{tmp_path}/a.npy")
    np.save(tmp_path / "a.npy", array)
    remote.write((tmp_path / "a.npy").read_bytes())
    zarr.create_array(tmp_path / "a.zarr", data=array, chunks=tuple(-(-side // 2) for side in array.shape))
    scipy.io.savemat(tmp_path / "a.mat", {"faces": array})
    for source in (array, dask.array.from_array(array, 50), remote.url, *tmp_path.iterdir()):
        assert held(source, axes=axes) == held(job.probes)


def test_faces_that_may_come_last_need_their_axes(job, tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {"faces": job.probes[:25]})
    for source in (job.probes.transpose(1, 2, 0), tmp_path / "a.mat"):
        with pytest.raises(fs.InputError, match="--axes y,x,face"):
            fs.open_faces(source)
    for axes in ("y,x", "face,y,y", "face,colour,x", "face,y=5*colour=3,x", "a,b,c"):
        with pytest.raises(fs.InputError, match="does not fit"):
            fs.open_faces(job.probes, axes=axes)
    assert held(job.probes[0], axes="y,x") == held(job.probes[:1])


@pytest.mark.parametrize("kind", [object, str])
def test_a_matlab_file_gives_its_faces_and_labels(job, tmp_path, kind):
    labels = ["a", "007", "longer"] * 40
    variables = {"faces": job.probes[:120].transpose(1, 2, 0) / 255, "labels": np.array(labels, kind), "n": 120}
    scipy.io.savemat(tmp_path / "a.mat", variables, do_compression=True)
    assert held(tmp_path / "a.mat") == held(job.probes[:120], labels=labels)
    scipy.io.savemat(tmp_path / "a.mat", variables | {"mean": np.eye(9)})
    with pytest.raises(fs.InputError, match="--array"):
        fs.open_faces(tmp_path / "a.mat")
    assert held(tmp_path / "a.mat", array="faces") == held(job.probes[:120], labels=labels)


def test_the_names_of_dimensions_settle_the_axes(job, tmp_path):
    data = xr.Dataset({"image": (("y", "x", "n"), job.probes.transpose(1, 2, 0)), "label": ("n", np.arange(130))})
    data.to_zarr(tmp_path / "a.zarr", consolidated=False)
    assert held(tmp_path / "a.zarr") == held(data) == held(job.probes, labels=range(130))


def test_no_chunk_of_a_zarr_array_is_read_twice(job, tmp_path, monkeypatch):
    zarr.create_array(tmp_path / "a.zarr", data=job.probes, chunks=(11, 24, 21))
    keys, get = [], zarr.storage.LocalStore.get
    monkeypatch.setattr(zarr.storage.LocalStore, "get", lambda *a, **k: keys.append(a[1]) or get(*a, **k))
    assert len(fs.identify(tmp_path / "a.zarr", job.gallery).compute()) == 130
    assert sorted(key for key in keys if key.startswith("c/")) == sorted(f"c/{n}/0/0" for n in range(12))
