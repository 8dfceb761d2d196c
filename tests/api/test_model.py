import numpy as np
import pandas as pd
import pytest
import xarray as xr
from PIL import Image

import facescale as fs
from facescale.sources.synthetic import synthetic_faces
from tests.support import SIZE, all_distances, stack_images

TOP = np.indices(SIZE[::-1])[0] < 15


@pytest.fixture(scope="module")
def tuned(job):
    return fs.train(job.training, labels=job.training_labels, components=30)


def rank1(model, job):
    distances = all_distances(model.encode(job.probes), model.encode(job.enrolled), model.metric)
    return np.mean((job.enrolled_labels[distances.argmin(axis=1)] == job.probe_labels)[:100])


def matches(model, job, folder, probes=None, **options):
    gallery = fs.enroll(job.enrolled, folder / "gallery", model=model, labels=job.enrolled_labels)
    return fs.identify(job.probes if probes is None else probes, gallery, **options).compute()


def test_tuned_is_the_default_and_beats_eigenfaces_with_or_without_labels(job, tuned):
    baseline = rank1(fs.train(job.training, method="pca", components=30), job)
    assert (tuned.method, tuned.metric, len(tuned.pixels)) == ("tuned", "cosine", 90)
    assert rank1(tuned, job) > baseline + 0.1
    assert rank1(fs.train(job.training, components=30), job) > baseline
    assert rank1(fs.train(synthetic_faces(range(100, 200), 1, SIZE)[0], components=30), job) > baseline


def test_workers_train_the_same_tuned_model_and_it_survives_storage(job, tuned, scheduler, tmp_path):
    fs.train(job.training, tmp_path / "model", labels=job.training_labels, components=30, scheduler=scheduler)
    assert fs.load(tmp_path / "model").summary()["fingerprint"] == tuned.summary()["fingerprint"]
    assert xr.open_zarr(tmp_path / "model")["weights"].shape == tuned.matrix.shape


def test_a_vector_is_b_times_the_features_less_a_constant(job, tuned):
    features = tuned.tables[job.probes.reshape(len(job.probes), -1)[:, tuned.pixels]].reshape(len(job.probes), -1)
    assert np.ptp(features @ tuned.matrix.T - tuned.encode(job.probes), axis=0).max() < 1e-4


@pytest.mark.parametrize("count", [2, 3, 9])
@pytest.mark.parametrize("mirror", [True, False])
def test_very_few_faces_still_train_and_guess_no_threshold(job, tmp_path, count, mirror):
    model = fs.train(job.training[:count], mirror=mirror, labels=job.training_labels[:count])
    gallery = fs.enroll(job.enrolled[:5], tmp_path / "gallery", model=model)
    table = fs.identify(job.probes, gallery).compute()
    assert set(table["decision"]) == {"uncalibrated"}
    assert table["threshold"].isna().all()


@pytest.mark.parametrize("method", ["tuned", "bpim", "pca"])
def test_pixels_that_are_not_allowed_change_no_match(job, tmp_path, method):
    model = fs.train(job.training, labels=job.training_labels, method=method, components=10, restarts=2, allowed=TOP)
    covered = np.where(TOP, job.probes, 255).astype(np.uint8)
    pd.testing.assert_frame_equal(matches(model, job, tmp_path, covered), matches(model, job, tmp_path))


def test_retraining_can_reuse_the_pixels_and_grid(job, tuned):
    again = fs.train(np.repeat(job.probes, 2, axis=1).repeat(2, axis=2), pixels_from=tuned, method="bpim", components=9)
    assert (again.size, again.pixels.tolist()) == (tuned.size, tuned.pixels.tolist())
    with pytest.raises(fs.InputError, match="leave out --size"):
        fs.train(job.probes, pixels_from=tuned, size=(9, 9))


@pytest.mark.parametrize("method", ["tuned", "bpim", "pca"])
def test_hidden_pixels_change_nothing_and_each_face_can_have_its_own_mask(job, tmp_path, method):
    model = fs.train(job.training, labels=job.training_labels, method=method, components=20, restarts=1)
    masks = np.stack([TOP, np.random.default_rng(0).random(TOP.shape) < 0.4])[np.arange(len(job.probes)) % 2]
    spoilt = np.where(masks, job.probes, 0).astype(np.uint8)
    together, estimates = matches(model, job, tmp_path, spoilt, mask=masks), fs.reconstruct(spoilt, model, mask=masks)
    for own in (0, 1):
        alone = matches(model, job, tmp_path, mask=masks[own])
        pd.testing.assert_frame_equal(together[own::2].reset_index(drop=True), alone[own::2].reset_index(drop=True))
        assert np.array_equal(
            estimates["image"][own::2], fs.reconstruct(job.probes, model, mask=masks[own])["image"][own::2]
        )
    assert together["threshold"].nunique() == 2
    pd.testing.assert_frame_equal(matches(model, job, tmp_path, mask=TOP | True), matches(model, job, tmp_path))


def test_a_mask_recovers_more_than_ignoring_it_does(job, tuned, tmp_path):
    spoilt = np.where(TOP, job.probes, 230).astype(np.uint8)
    right = [
        (matches(tuned, job, tmp_path, spoilt, mask=mask)["label"] == job.probe_labels).sum() for mask in (TOP, None)
    ]
    assert right[0] > right[1] + 20


def test_bpim_reconstructs_by_least_squares_at_the_nearest_visible_pixels(job, tmp_path, cli):
    model, visible = fs.load(job.model), np.ones(SIZE[::-1], bool)
    pixels, basis = model.pixels, model.eigenfaces.reshape(12, -1).T.astype(float)
    hidden = next(p for p in pixels if p % 21 > 1 and p - 1 not in pixels and 30 < p < 470)
    visible.ravel()[[hidden, hidden + 1, hidden - 21, hidden + 21]] = np.isin(
        [-1, hidden + 1, hidden - 21, hidden + 21], pixels
    )
    Image.fromarray(visible).save(tmp_path / "mask.png")
    for used, mask in (
        (pixels, []),
        (np.where(pixels == hidden, hidden - 1, pixels), ["--mask", tmp_path / "mask.png"]),
    ):
        assert cli("reconstruct", job.stack, job.model, tmp_path / "out.zarr", "--overwrite", *mask).status == 0
        centred = (job.probes - model.mean).reshape(len(job.probes), -1).T
        expected = (basis @ np.linalg.lstsq(basis[used], centred[used])[0]).T.reshape(job.probes.shape) + model.mean
        assert np.abs(stack_images(tmp_path / "out.zarr") - expected.clip(0, 255)).max() <= 0.501


def test_the_error_ratio_compares_a_reconstruction_with_a_projection(job, tuned):
    centred, basis = (job.probes - tuned.mean).reshape(len(job.probes), -1), tuned.eigenfaces.reshape(30, -1)
    errors = fs.reconstruct(job.probes, tuned)["image"].values - job.probes.astype(float)
    expected = np.linalg.norm(errors, axis=(1, 2)) / np.linalg.norm(centred - centred @ basis.T @ basis, axis=1)
    np.testing.assert_allclose(fs.error_ratio(job.probes, tuned), expected, rtol=1e-4)
    assert expected.mean() < 1.2


def test_noise_and_blank_frames_are_not_faces_whatever_the_threshold(job, tuned, tmp_path, kernel):
    others = np.random.default_rng(0).integers(0, 256, (60, *SIZE[::-1]), np.uint8)
    others[:20] = others[:20, :1, :1]
    refused = matches(tuned, job, tmp_path, others, threshold=2)["decision"] == "not_a_face"
    assert refused[:20].all()
    assert refused[20:].mean() >= 0.95
    dimmed = (job.probes * 0.6 + 20).astype(np.uint8)
    assert (matches(tuned, job, tmp_path, dimmed)["decision"] == "not_a_face").mean() < 0.03


def test_known_strangers_set_the_threshold(job, tuned, tmp_path):
    known, unseen = (synthetic_faces(range(start, start + 1500), 1, SIZE)[0] for start in (1000, 3000))
    table = matches(tuned, job, tmp_path, unseen, strangers=known, fpir=0.1)
    assert (table["decision"] == "match").mean() == pytest.approx(0.1, abs=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask": np.ones((9, 9))}, "grid's size"),
        ({"mask": ~TOP & TOP}, "all black"),
        ({"fpir": 1}, "between 0 and 1"),
        ({"fpir": 0.1, "threshold": 3}, "only one"),
        ({"strangers": np.ones((2, 24, 21), np.uint8)}, "too few"),
        ({"embedder": "x"}, "for embeddings"),
    ],
)
def test_wrong_options_for_identifying_are_named(job, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.identify(job.probes, job.gallery, **options)


def test_a_reconstruction_does_not_depend_on_the_faces_around_it(job, tuned):
    together = fs.reconstruct(job.probes, tuned)["image"].values
    for some in (slice(7, 8), slice(3, None, 2)):
        np.testing.assert_array_equal(fs.reconstruct(job.probes[some], tuned)["image"], together[some])
