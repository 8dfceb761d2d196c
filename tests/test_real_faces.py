"""The protocols on the public sets. `benchmarks.accuracy` runs all ten draws; these take one or two."""

import numpy as np
import pytest

import facescale as fs
from benchmarks import accuracy, datasets, protocol

pytestmark = pytest.mark.usefixtures("real_faces")


def test_bpim_has_at_most_the_published_error_ratio_and_tuned_less_on_unseen_people():
    (images, labels), draw = protocol.faces("att"), protocol.draw("att", 0)
    training, unseen = images[draw.training], np.delete(images, draw.training, axis=0)
    for k, published in ((20, 1.2048), (80, 1.2712)):
        assert fs.error_ratio(training, fs.train(training, method="bpim", components=k, restarts=2)).mean() <= published
    model = fs.train(training, labels=labels[draw.training], components=80, pixels=160)
    assert fs.error_ratio(unseen, model).mean() <= 1.13


@pytest.mark.parametrize(("name", "least"), [("att", 0.8), ("yaleb", 0.9)])
def test_the_defaults_identify_unseen_people_and_refuse_others(tmp_path, name, least):
    model = accuracy.trained(tmp_path, name, 0)
    plain, opened = (accuracy.scores(model, name, 0, open_set=kind) for kind in (False, True))
    masked = accuracy.scores(model, name, 0, mask=np.random.default_rng(0).random(model.size[::-1]) < 0.1)
    assert len(model.pixels) <= 0.06 * model.mean.size
    assert plain["rank1"]["rate"] >= least
    assert masked["rank1"]["rate"] >= plain["rank1"]["rate"] - 0.04
    assert opened["fpir"]["low"] <= 0.02
    assert opened["dir"]["rate"] >= 0.2
    assert plain["decisions"]["not_a_face"] <= 0.04 * plain["probes"]
    assert accuracy.refused(model, np.concatenate([*accuracy.non_faces(model.size, 20).values()])) >= 0.9


def test_the_public_archives_open_as_they_are():
    assert fs.inspect(datasets.archive("att"))["people"] == 40
