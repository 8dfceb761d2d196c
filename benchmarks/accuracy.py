"""The identification protocols on AT&T and Yale B, with default options.

python -m benchmarks.accuracy FOLDER [SET ...]

FOLDER keeps the trained models between runs.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial.distance import cdist
from skimage import data
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.pipeline import make_pipeline

import facescale as fs
from benchmarks import datasets, protocol

PHOTOGRAPHS = ("brick", "grass", "gravel", "coffee", "rocket", "moon", "coins", "page", "text", "hubble_deep_field")


def trained(folder, name, number, **options):
    (images, labels), rows = protocol.faces(name), protocol.draw(name, number).training
    path = Path(folder, "-".join(map(str, [name, number, *options.values()])))
    if path.exists():
        return fs.load(path)
    return fs.train(images[rows], path, **{"labels": labels[rows], **options}, quiet=True)


def scores(model, name, number, *, open_set=False, extra=None, **options):
    """In the open set, every second test person is a stranger. `extra` are more faces to enrol."""
    (images, labels), draw = protocol.faces(name), protocol.draw(name, number)
    enrolled = draw.enrolled[:: 1 + open_set]
    with tempfile.TemporaryDirectory() as folder:
        gallery = fs.enroll(images[enrolled], f"{folder}/gallery", model=model, labels=labels[enrolled], quiet=True)
        if extra is not None and len(extra):
            fs.enroll(extra, gallery, id_prefix="extra/", quiet=True)
        matches = fs.identify(images[draw.probes], gallery, labels=labels[draw.probes], **options)
        return fs.evaluate(matches, quiet=True)


def non_faces(size, count=100):
    """Noise, blank frames, and crops of scikit-image's photographs at any scale."""
    random, shape, crops = np.random.default_rng(0), (count, *size[::-1]), []
    for name in PHOTOGRAPHS:
        photo = Image.fromarray(getattr(data, name)()).convert("L")
        for _ in range(count):
            box = np.array(size) * random.uniform(1, min(np.divide(photo.size, size)))
            corner = random.uniform(0, photo.size - box)
            crops.append(photo.resize(size, Image.LANCZOS, (*corner, *(corner + box))))
    blank = np.broadcast_to(np.linspace(0, 255, count).astype(np.uint8)[:, None, None], shape)
    return {"noise": random.integers(0, 256, shape, np.uint8), "blank frames": blank, "photographs": np.stack(crops)}


def refused(model, images, **options):
    with tempfile.TemporaryDirectory() as folder:
        gallery = fs.enroll(images[:1], f"{folder}/gallery", model=model, quiet=True)
        return (fs.identify(images, gallery, **options).compute()["decision"] == "not_a_face").mean()


def comparisons(model, name, number):
    """Fisherfaces, which is LDA on 80 eigenfaces under cosine, and the tuned method without labels."""
    (images, labels), draw = protocol.faces(name), protocol.draw(name, number)
    flat = images.reshape(len(images), -1).astype(np.float32)
    fisher = make_pipeline(PCA(80, random_state=0), LinearDiscriminantAnalysis())
    vectors = fisher.fit(flat[draw.training], labels[draw.training]).transform(flat)
    nearest = cdist(vectors[draw.probes], vectors[draw.enrolled], "cosine").argmin(axis=1)
    yield "Rank-1, Fisherfaces", np.mean(labels[draw.enrolled][nearest] == labels[draw.probes])
    unlabelled = fs.train(images[draw.training], pixels_from=model, quiet=True)  # labels do not choose the pixels
    yield "Rank-1, trained without labels", scores(unlabelled, name, number)["rank1"]["rate"]


def error_ratios():
    """On AT&T's unseen people: of the reconstruction, and of its part within the 80 eigenfaces."""
    (images, labels), rows = protocol.faces("att"), protocol.draw("att", 0).training
    unseen = np.delete(images, rows, axis=0)
    for method in ("bpim", "tuned"):
        model = fs.train(images[rows], labels=labels[rows], method=method, components=80, pixels=160, quiet=True)
        basis, centred = model.eigenfaces.reshape(80, -1), (unseen - model.mean).reshape(len(unseen), -1)
        estimates = (fs.reconstruct(unseen, model)["image"].values - model.mean).reshape(centred.shape)
        errors = [np.linalg.norm(centred - faces @ basis.T @ basis, axis=1) for faces in (estimates, centred)]
        ratio = fs.error_ratio(unseen, model, quiet=True).mean()
        print(f"| Υ, {method} | {ratio:.3f} | {np.mean(errors[0] / errors[1]):.3f} |", flush=True)


def measures(model, name, number):
    images = protocol.faces(name)[0]
    scattered = np.random.default_rng(number).random(images.shape[1:]) < 0.1
    upper = np.indices(images.shape[1:])[0] < 0.6 * images.shape[1]
    others = non_faces(model.size)
    yield from comparisons(model, name, number)
    for title, mask in (("", None), (", a random 10% visible", scattered), (", lower 40% hidden", upper)):
        closed, opened = (scores(model, name, number, open_set=kind, mask=mask) for kind in (False, True))
        yield f"Rank-1{title}", closed["rank1"]["rate"]
        yield f"FPIR{title}", opened["fpir"]["rate"]
        yield f"DIR{title}", opened["dir"]["rate"]
        yield f"Faces refused{title}", closed["decisions"]["not_a_face"] / closed["probes"]
        for kind in others if mask is None else ["photographs"]:
            yield f"Refused: {kind}{title}", refused(model, others[kind], mask=mask)
    lfw, people = datasets.load("lfwcrop")
    distractors = lfw[np.unique(people, return_index=True)[1]]
    for count in (100, 1000, len(distractors)):
        yield (
            f"Rank-1 with {count:,} distractors",
            scores(model, name, number, extra=distractors[:count])["rank1"]["rate"],
        )
    assert len(model.pixels) <= 0.06 * images[0].size


if __name__ == "__main__":
    error_ratios()
    for name in sys.argv[2:] or protocol.GRIDS:
        draws = [dict(measures(trained(sys.argv[1], name, number), name, number)) for number in protocol.DRAWS]
        for title in draws[0]:
            print(f"| {name} | {title} | {100 * np.mean([draw[title] for draw in draws]):.1f} |", flush=True)
