import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import facescale as fs


@pytest.fixture
def ax():
    ax = Figure().subplots()
    yield ax
    ax.figure.savefig(io.BytesIO())


def cell(ax, row, column, height=24):
    return ax.images[0].get_array()[row * (height + 2) :, column * 23 :][:24, :21, 0]


def test_a_sheet_shows_faces_with_labels_that_stay_text(job, ax):
    assert fs.plot.faces(job.probes[:10], labels=["$x^$"] * 10, ax=ax) is ax
    assert np.array_equal(cell(ax, 1, 1, 32), job.probes[9])
    assert [text.get_text() for text in ax.texts] == ["$x^$"] * 10


def test_the_pixel_map_marks_the_models_pixels(job, ax):
    model = fs.load(job.model)
    picture = fs.plot.pixels(model, ax=ax).images[0].get_array()
    assert np.flatnonzero(picture[..., 0] != picture[..., 2]).tolist() == model.pixels.tolist()


def test_eigenfaces_follow_the_mean(job, ax):
    model = fs.load(job.model)
    fs.plot.eigenfaces(model, ax=ax)
    assert np.corrcoef(cell(ax, 0, 2, 32).ravel(), model.eigenfaces[1].ravel())[0, 1] > 0.99


def test_estimates_stand_beside_their_originals(job, ax):
    model, prior = fs.load(job.model), fs.train_prior(job.training, method="paper")
    fs.plot.reconstructions(job.stack, model, ax=ax)
    assert np.array_equal(cell(ax, 0, 3), fs.reconstruct(job.probes[:4], model)["image"][1])
    other = fs.plot.upscaling(job.stack, prior, 3, ax=Figure().subplots())
    assert np.array_equal(cell(other, 2, 3), fs.upscale(fs.downscale(job.probes[:3], 3), prior)["image"][2])


@pytest.mark.parametrize("name", ["matches", "matches.csv", None])
def test_a_probe_stands_beside_its_candidates(job, ax, tmp_path, name):
    table = fs.identify(job.stack, job.gallery, top=2).compute()
    matches = fs.identify(job.stack, job.gallery, tmp_path / name, top=2) if name else table
    fs.plot.candidates(matches, job.stack, job.enrolled, ax=ax)
    # They are drawn on the report's grid.
    drawn, expected = ax.images[0].get_array()[172:300, 228:340, 0], job.enrolled[[int(table["match"].iloc[3])]]
    assert np.array_equal(drawn, fs.open_faces(expected, (112, 128))["image"][0])


def test_curves_are_the_evaluations_own(job, ax):
    scores = fs.evaluate(fs.identify(job.stack, job.gallery, top=3))
    assert fs.plot.cmc(scores, ax=ax).lines[0].get_ydata().tolist() == [point["rate"] for point in scores["cmc"]]
    assert fs.plot.dir(scores, ax=Figure().subplots()).lines[0].get_ydata()[-1] == scores["curve"][-1]["dir"]["rate"]
    assert len(fs.plot.distances(scores, ax=Figure().subplots()).get_legend().texts) == 3
