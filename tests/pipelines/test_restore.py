import io
import json
import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace

import dask.array
import numpy as np
import pytest
import scipy.linalg
import xarray as xr
from PIL import Image

import facescale as fs
from benchmarks import upscale_quality
from facescale.pipelines import prior as training
from facescale.pipelines import restore
from facescale.sources.synthetic import synthetic_faces
from tests.support import contents, stack_images, write_folder

SIZE = WIDTH, HEIGHT = 28, 36
OPTIONS = {"tuned": {"patch": 10, "overlap": 4, "classes": 4}, "paper": {"method": "paper"}}
both = pytest.mark.parametrize("method", OPTIONS)


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    folder = tmp_path_factory.mktemp("priors")
    work = SimpleNamespace(training=synthetic_faces(range(200), 2, SIZE)[0], priors={})
    work.faces = synthetic_faces(range(200, 235), 2, SIZE)[0]
    work.small = np.rint(work.faces.reshape(-1, 9, 4, 7, 4).mean(axis=(2, 4))).astype(np.uint8)
    work.stack = fs.ingest(work.training, folder / "faces.zarr")
    for method, options in OPTIONS.items():
        fs.train_prior(work.stack, work.priors.setdefault(method, folder / f"{method}.zarr"), **options)
    return work


def pixels(dataset):
    return dataset["image"].to_numpy()


def resized(images, size, kind=Image.BICUBIC):
    return np.stack([Image.fromarray(image).resize(size, kind) for image in images])


def decibels(images, truth):
    return np.mean(10 * np.log10(255**2 / np.square(images - truth.astype(float)).mean(axis=(1, 2))))


def hole(rows=slice(12, 18), columns=slice(4, 24)):
    visible = np.ones((HEIGHT, WIDTH), bool)
    visible[rows, columns] = False
    return visible


def constrained_minimum(patches, functionals, values):
    """The x with the least xᵀ Q x among those with F x = f, by way of Q itself and the null space of F."""
    q = np.linalg.inv(patches.T @ patches)
    start, free = np.linalg.pinv(functionals) @ values.T, scipy.linalg.null_space(functionals)
    return (start - free @ np.linalg.solve(free.T @ q @ free, free.T @ q @ start)).T


def test_the_papers_method_is_the_mean_of_each_patchs_constrained_minimum(work):
    total, count = np.zeros(work.faces.shape), np.zeros((HEIGHT, WIDTH))
    average = np.kron(*[np.eye(4).repeat(4, axis=1) / 4] * 2)
    for y in (0, 8, 16, 20):
        for x in (0, 8, 12):
            box, seen = np.s_[..., y : y + 16, x : x + 16], work.small[:, y // 4 : y // 4 + 4, x // 4 : x // 4 + 4]
            patches = work.training[box].reshape(-1, 256).astype(float)
            total[box] += constrained_minimum(patches, average, seen.reshape(-1, 16)).reshape(-1, 16, 16)
            count[box] += 1
    assert np.abs(pixels(fs.upscale(work.small, work.priors["paper"])) - (total / count).clip(0, 255)).max() < 0.501


def test_the_papers_method_scores_as_the_protocol_says_on_att(real_faces):
    known, faces = upscale_quality.split("att")
    found = fs.upscale(upscale_quality.averaged(faces, 4), fs.train_prior(known, method="paper"))
    assert decibels(pixels(found), faces) == pytest.approx(26.19, abs=0.1)


def test_a_matrix_may_measure_derivatives(work):
    crops, faces = (images[:, 10:18, 6:14] for images in (work.training, work.faces))
    points = np.eye(64).reshape(8, 8, 64)
    matrix = np.r_[points[::3, ::3].reshape(-1, 64), np.diff(points, axis=1)[::2, ::3].reshape(-1, 64)]
    values = faces.reshape(-1, 64) @ matrix.T
    expected = constrained_minimum(crops.reshape(-1, 64).astype(float), matrix, values).clip(0, 255)
    found = fs.upscale(values, fs.train_prior(crops, method="paper"), measurement=matrix)
    assert np.abs(pixels(found).reshape(-1, 64) - expected).max() < 0.501


@both
def test_functionals_may_span_the_whole_face(work, method):
    matrix = np.random.default_rng(0).normal(size=(150, WIDTH * HEIGHT))
    values = work.faces.reshape(-1, WIDTH * HEIGHT) @ matrix.T
    found = pixels(fs.upscale(values, work.priors[method], measurement=matrix))
    assert decibels(found, work.faces) > decibels(work.training.mean(axis=0), work.faces) + 6
    assert np.std(found.reshape(len(found), -1) @ matrix.T - values) < 0.02 * values.std(axis=0).mean()


@both
@pytest.mark.parametrize("measurement", ["block", "point", "bicubic", "lanczos"])
@pytest.mark.parametrize("factor", [2, 3, 6])
def test_every_factor_and_measurement_beats_bicubic(work, method, measurement, factor):
    small = pixels(fs.downscale(work.faces, factor, measurement=measurement))
    found = pixels(fs.upscale(small, work.priors[method], measurement=measurement))
    assert decibels(found, work.faces) > decibels(resized(small, SIZE), work.faces)


def test_tuned_beats_bicubic_on_faces_as_users_have_them(work):
    def compressed(image):
        Image.fromarray(image).save(data := io.BytesIO(), "JPEG", quality=75)
        return np.asarray(Image.open(data))

    noisy = np.rint(work.small + np.random.default_rng(0).normal(0, 8, work.small.shape)).clip(0, 255).astype("u1")
    for small in (resized(work.faces, (7, 9), Image.LANCZOS), np.stack([*map(compressed, work.small)]), noisy):
        found = decibels(pixels(fs.upscale(small, work.priors["tuned"])), work.faces)
        assert found > decibels(resized(small, SIZE), work.faces) + 1
    assert found > decibels(pixels(fs.upscale(noisy, work.priors["tuned"], noise=0)), work.faces)


@both
@pytest.mark.parametrize(
    "visible", [hole(), hole(np.s_[14:], np.s_[:]), np.random.default_rng(0).random((36, 28)) < 0.2]
)
def test_filling_keeps_what_is_visible_and_never_looks_at_the_rest(work, method, visible):
    found = pixels(fs.fill(work.faces, work.priors[method], mask=visible))
    np.testing.assert_array_equal(found[:, visible], work.faces[:, visible])
    np.testing.assert_array_equal(found, pixels(fs.fill(work.faces * visible, work.priors[method], mask=visible)))
    guess = np.where(visible, work.faces, work.training.mean(axis=0))
    assert decibels(found, work.faces) > decibels(guess, work.faces) + 2


@both
def test_a_mask_that_hides_nothing_changes_nothing(work, method):
    np.testing.assert_array_equal(pixels(fs.fill(work.faces, work.priors[method], mask=hole(np.s_[:0]))), work.faces)


@both
def test_the_uncertainty_is_about_the_size_of_the_error(work, method, tmp_path):
    found = fs.upscale(work.small, work.priors[method], uncertainty=True).compute()
    errors, deviations = pixels(found) - work.faces.astype(float), found["uncertainty"].to_numpy().astype(float)
    assert 0.6 < errors.std() / np.sqrt(np.square(deviations).mean()) < 1.5
    assert np.corrcoef(errors.std(axis=0).ravel(), deviations.mean(axis=0).ravel())[0, 1] > 0.8
    fs.fill(work.faces, work.priors[method], tmp_path / "out", mask=hole(), uncertainty=tmp_path / "map.zarr")
    np.testing.assert_array_equal(stack_images(tmp_path / "map.zarr").all(axis=0), ~hole())


@both
def test_a_faces_estimate_depends_on_no_other_face(work, method, monkeypatch):
    small = np.tile(work.small, (70, 1, 1))
    expected = pixels(fs.upscale(small, work.priors[method]))
    np.testing.assert_array_equal(expected, np.tile(expected[:70], (70, 1, 1)))
    np.testing.assert_array_equal(pixels(fs.upscale(small[5:6], work.priors[method])), expected[5:6])
    monkeypatch.setattr(restore, "_BLOCK_BYTES", 13 * WIDTH * HEIGHT)
    for faces in (work.small, dask.array.from_array(work.small, (9, -1, -1))):
        np.testing.assert_array_equal(pixels(fs.upscale(faces, work.priors[method])), expected[:70])


def test_workers_give_the_same_bytes_as_threads(work, scheduler, tmp_path):
    for method, options in OPTIONS.items():
        prior, out = tmp_path / f"{method}.zarr", tmp_path / f"{method}-out.zarr"
        fs.train_prior(work.stack, prior, **options, scheduler=scheduler)
        assert contents(prior) == contents(work.priors[method])
        fs.upscale(work.small, prior, out, scheduler=scheduler)
        np.testing.assert_array_equal(stack_images(out), pixels(fs.upscale(work.small, prior)))


def test_a_prior_is_plain_zarr_and_the_same_from_any_source(work, tmp_path):
    photos = write_folder(tmp_path / "photos", work.training, ["one"] * len(work.training))
    fs.train_prior(photos, method="paper").save(tmp_path / "saved.zarr")
    patches = work.training[:, :16, 8:24].reshape(-1, 256).astype(float)
    for prior in (tmp_path / "saved.zarr", work.priors["paper"]):
        np.testing.assert_array_equal(xr.open_zarr(prior)["moments"][1], patches.T @ patches / len(patches))
    assert (fs.load(tmp_path / "saved.zarr").size, fs.inspect(prior, verify=True)["patches"]) == (SIZE, 12)


def test_a_stopped_training_keeps_its_finished_patches(work, tmp_path, monkeypatch):
    calls, moments = [], training._moments

    def failing(*arguments):
        calls.append(1)
        if len(calls) == 8:
            raise OSError("stopped")
        return moments(*arguments)

    monkeypatch.setattr(training, "_moments", failing)
    with pytest.raises(OSError, match="stopped"):
        fs.train_prior(work.stack, tmp_path / "prior.zarr", method="paper")
    fs.train_prior(work.stack, tmp_path / "prior.zarr", method="paper")
    assert len(calls) < 8 + 12
    assert contents(tmp_path / "prior.zarr") == contents(work.priors["paper"])


def test_a_job_reads_only_its_patches_and_notices_damage_in_them(work, tmp_path):
    prior = shutil.copytree(work.priors["paper"], tmp_path / "prior.zarr")
    (prior / "moments" / "c.11.0.0").write_bytes(b"spoilt")
    corner = hole(np.s_[:3], np.s_[:3])
    assert fs.fill(work.faces, prior, mask=corner).equals(fs.fill(work.faces, work.priors["paper"], mask=corner))
    for job in (lambda: pixels(fs.upscale(work.small, prior)), lambda: fs.inspect(prior, verify=True)):
        with pytest.raises(fs.DamagedError, match=r"c\.11\.0\.0"):
            job()


def test_colour_in_gives_colour_out_marked_as_an_estimate(work, tmp_path, cli):
    tinted = np.rint(work.faces[:4, ..., None] * [1, 0.8, 0.6]).astype(np.uint8)
    small = resized(tinted, (7, 9), Image.BOX)
    write_folder(tmp_path / "small", [*small[:3], work.small[3]], "aabb")
    assert cli("upscale", tmp_path / "small", work.priors["tuned"], tmp_path / "out").status == 0
    images = [Image.open(path) for path in sorted((tmp_path / "out").rglob("*.png"))]
    assert [image.mode for image in images] == ["RGB", "RGB", "RGB", "L"]
    assert decibels(np.stack(images[:3]), tinted[:3]) > decibels(resized(small[:3], SIZE), tinted[:3]) + 1
    assert json.loads(images[0].text["facescale"])["estimate"]["by"] == "upscale"
    written = fs.upscale(tmp_path / "small", work.priors["tuned"], tmp_path / "out.zarr")
    assert fs.inspect(written)["estimate"]["prior"] == fs.inspect(work.priors["tuned"])["fingerprint"]


def test_psnr_is_scikit_images_and_pairs_exported_faces_by_id(work, tmp_path):
    from skimage.metrics import peak_signal_noise_ratio

    rough = resized(work.small, SIZE)
    expected = np.array([*map(peak_signal_noise_ratio, work.faces, rough, strict=True)])
    np.testing.assert_allclose(fs.psnr(rough, work.faces), expected)
    np.testing.assert_allclose(fs.psnr(work.faces, fs.export(rough, tmp_path / "rough")), expected)
    assert np.isinf(fs.psnr(rough, rough)).all()
    np.testing.assert_array_equal(pixels(fs.downscale(work.faces, 4)), work.small)


def test_wrong_calls_name_their_cause_and_write_nothing(work, tmp_path, cli):
    prior, out = work.priors["paper"], tmp_path / "out"
    for name, array in {"faces": work.faces, "few": work.faces[:3], "turned": work.small.mT}.items():
        np.save(tmp_path / f"{name}.npy", array)
    np.save(tmp_path / "same.npy", work.faces[[0] * 20])
    np.save(small := tmp_path / "small.npy", work.small)
    Image.new("L", (9, 9), 255).save(tmp_path / "mask.png")
    for message, *arguments in [
        ("too few faces", "train-prior", tmp_path / "few.npy", out),
        ("all the same", "train-prior", tmp_path / "same.npy", out, "--method", "paper"),
        ("--overlap is 16", "train-prior", tmp_path / "faces.npy", out, "--overlap", 16),
        ("9x7, which is not the shape", "upscale", tmp_path / "turned.npy", prior, out),
        ("not smaller", "upscale", tmp_path / "faces.npy", prior, out),
        ("is not a prior", "upscale", small, small, out),
        ("--noise is -1", "upscale", small, prior, out, "--noise=-1"),
        ("also an input", "upscale", small, prior, prior, "--overwrite"),
        ("inside the input", "upscale", small, prior, prior / "out"),
        ("a path of its own", "upscale", small, prior, out, "--uncertainty", out / "map"),
        ("exists", "upscale", small, prior, out, "--uncertainty", tmp_path / "few.npy"),
        ("9x9. Give a mask of the grid's size", "fill", small, prior, out, "--mask", tmp_path / "mask.png"),
    ]:
        result = cli(*arguments)
        assert (result.status, message in result.err, out.exists()) == (2, True, False), result.err
    with pytest.raises(fs.InputError, match="a value for each row"):
        fs.upscale(work.small, prior, measurement=np.ones((5, WIDTH * HEIGHT)))


def test_the_papers_figures_are_made_from_any_set(work, tmp_path):
    compare = runpy.run_path(str(Path(__file__).parents[2] / "jobs" / "upscaling_paper.py"))["compare"]
    compare(write_folder(tmp_path / "photos", work.faces, [f"{n // 2}" for n in range(70)]), tmp_path / "out", "16x24")
    assert set(contents(tmp_path / "out")) == {"figure-3.png", "figure-4.png", "figure-5.png", "psnr.csv"}
    scores = np.genfromtxt(tmp_path / "out" / "psnr.csv", delimiter=",", names=True)
    assert (scores["tuned"] > scores["cubic"]).all()


def test_filling_keeps_visible_colours_exactly(work, tmp_path):
    colours = np.moveaxis(work.faces[:3], 0, 2)[None]
    fs.fill(write_folder(tmp_path / "photos", colours, "a"), work.priors["paper"], tmp_path / "out", mask=hole())
    np.testing.assert_array_equal(np.asarray(Image.open(tmp_path / "out/a/000.png"))[hole()], colours[0][hole()])


def test_an_exported_estimate_keeps_its_mark(work, tmp_path):
    fs.export(fs.upscale(work.small[:1], work.priors["paper"], tmp_path / "out.zarr"), tmp_path / "out")
    assert "estimate" in Image.open(tmp_path / "out" / "0.png").text["facescale"]
