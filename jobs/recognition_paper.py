"""Make Nguyen and Peraire's two tables and seven figures again, and print our numbers beside theirs.

python jobs/recognition_paper.py FACES FOLDER [--draws N] [--restarts N]

FACES is the AT&T set, as a folder or an archive. It needs the `plot` extra.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

import facescale as fs

SIZE = (74, 90)
TABLE_1 = {  # k: relative error, and Υ
    20: (0.1548, 1.2048),
    40: (0.1322, 1.2448),
    60: (0.1158, 1.2524),
    80: (0.1047, 1.2712),
    100: (0.0962, 1.2954),
    120: (0.0888, 1.3189),
    140: (0.0813, 1.3295),
}
TABLE_2 = {  # k: the time of BPIM and of PCA, relative to BPIM at k = 10
    10: (1, 333.3),
    20: (4.2, 592.67),
    30: (9.33, 873.34),
    40: (15.6, 1107.66),
    50: (26.12, 1437.35),
    60: (36.47, 1708.02),
    70: (47.93, 1958.94),
    80: (61.47, 2293.73),
}
ACCURACY = {"bpim": 73.66, "pca": 74.98}  # at k = 80
SHOWN = (40, 80, 120, 160)
MASK = np.random.default_rng(0).random(SIZE[::-1]) < 0.1


class Study:
    """In each draw, half of the people train. Each of the others enrols one photo, and the rest are probes."""

    def __init__(self, source, restarts):
        faces = fs.open_faces(source).sortby("id")
        self.images = np.stack([Image.fromarray(face).resize(SIZE, Image.LANCZOS) for face in faces["image"].values])
        self.labels, self.restarts, self.models = faces["label"].values.astype(str), restarts, {}

    def rows(self, draw):
        people = np.unique(self.labels)
        trained, tested = np.split(np.roll(people, -(draw * len(people) // 10)), [len(people) // 2])
        enrolled = [np.flatnonzero(self.labels == person)[draw] for person in tested]
        probes = np.setdiff1d(np.flatnonzero(np.isin(self.labels, tested)), enrolled)
        return np.flatnonzero(np.isin(self.labels, trained)), enrolled, probes

    def model(self, method, k, draw=0):
        if (method, k, draw) not in self.models:
            training, restarts = self.images[self.rows(draw)[0]], 1 if draw else self.restarts
            self.models[method, k, draw] = fs.train(
                training, method=method, components=k, restarts=restarts, quiet=True
            )
        return self.models[method, k, draw]

    def relative_error(self, method, k):
        faces = self.images[self.rows(0)[0]].astype(float)
        errors = fs.reconstruct(faces, self.model(method, k))["image"].values - faces
        return np.mean(np.linalg.norm(errors, axis=(1, 2)) / np.linalg.norm(faces, axis=(1, 2)))

    def recognised(self, method, k, draw, mask=None):
        _, enrolled, probes = self.rows(draw)
        with tempfile.TemporaryDirectory() as folder:
            model = self.model(method, k, draw)
            fs.enroll(self.images[enrolled], folder, model=model, labels=self.labels[enrolled], quiet=True)
            return fs.identify(self.images[probes], folder, mask=mask).compute()["label"].values == self.labels[probes]

    def seconds(self, method, k):
        """To encode faces and search for them. The best of three runs."""
        model, (_, enrolled, probes) = self.model(method, k), self.rows(0)
        many, times = np.tile(self.images[probes], (50, 1, 1)), []
        with tempfile.TemporaryDirectory() as folder:
            gallery = fs.enroll(self.images[enrolled], folder, model=model, quiet=True)
            for _ in range(3):
                start = time.perf_counter()
                gallery.search(model.encode(many))
                times.append(time.perf_counter() - start)
        return min(times)


def tables(study):
    training = study.images[study.rows(0)[0]]
    first = [
        (
            k,
            study.relative_error("bpim", k),
            error,
            fs.error_ratio(training, study.model("bpim", k), quiet=True).mean(),
            ratio,
        )
        for k, (error, ratio) in TABLE_1.items()
    ]
    times = {k: [study.seconds(method, k) for method in ACCURACY] for k in TABLE_2}
    second = [(k, times[k][0] / times[10][0], a, times[k][1] / times[10][0], b) for k, (a, b) in TABLE_2.items()]
    return (
        pd.DataFrame(first, columns=["k", "error", "published error", "ratio", "published ratio"]),
        pd.DataFrame(second, columns=["k", "bpim time", "published bpim time", "pca time", "published pca time"]),
    )


def _axes():
    return Figure(figsize=(7, 4.5), layout="constrained").subplots()


def _rows_of_faces(rows, title):
    ax = _axes()
    ax.imshow(np.vstack([np.hstack(row) for row in rows]), cmap="gray", vmin=0, vmax=255)
    ax.set_axis_off()
    ax.set_title(title, fontsize=9)
    return ax


def figures(study, accuracy):
    face, white = study.images[study.rows(0)[0][:1]], MASK * np.uint8(255)
    yield fs.plot.eigenfaces(study.model("pca", 80), ax=_axes())
    errors = pd.Series({k: study.relative_error("pca", k) for k in sorted({*TABLE_1, *TABLE_2, *SHOWN})})
    yield errors.plot(ax=_axes(), marker="o", xlabel="k", ylabel="Mean relative error of the projection")
    yield fs.plot.pixels(study.model("bpim", 100), ax=_axes())
    for mask, corner, source in ((None, face[0], "its pixels"), (MASK, white, "a 10% mask")):
        rows = [
            [*(fs.reconstruct(face, study.model(method, k), mask=seen)["image"].values[0] for k in SHOWN), last]
            for method, seen, last in (("bpim", mask, corner), ("pca", None, face[0]))
        ]
        yield _rows_of_faces(rows, f"k = {SHOWN}. Above, BPIM from {source}; below, PCA. The original is last.")
    yield accuracy.plot(ax=_axes(), marker="o", xlabel="k", ylabel="Rank-1 accuracy, %")
    right = study.recognised("bpim", 80, 0, MASK)
    shown = study.images[study.rows(0)[2][right]][::25][:4]
    yield _rows_of_faces(
        [[white, *shown]], f"Through this mask, {right.mean():.1%} of the probes were recognised, such as these."
    )


def reproduce(source, folder, draws=10, restarts=8):
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise fs.ExistsError(f"{folder} exists. Name a new or empty folder.")
    study = Study(source, restarts)
    folder.mkdir(parents=True, exist_ok=True)
    for number, table in enumerate(tables(study), 1):
        table.to_csv(folder / f"table-{number}.csv", index=False)
        print(f"Table {number}\n{table.round(4).to_string(index=False)}\n", flush=True)
    accuracy = pd.DataFrame(
        {
            method: {k: 100 * np.mean([study.recognised(method, k, draw) for draw in range(draws)]) for k in TABLE_2}
            for method in ACCURACY
        }
    )
    for method, published in ACCURACY.items():
        print(f"Rank-1 of {method} at k = 80: {accuracy[method][80]:.2f}%, published {published}%")
    for number, ax in enumerate(figures(study, accuracy), 1):
        ax.figure.savefig(folder / f"figure-{number}.png", dpi=130)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", metavar="FACES")
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument(
        "--draws", type=int, default=10, choices=range(1, 11), help="how many accuracy is averaged over"
    )
    parser.add_argument("--restarts", type=int, default=8, help="for the first draw's models; the others have one")
    try:
        reproduce(**vars(parser.parse_args()))
    except fs.InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
