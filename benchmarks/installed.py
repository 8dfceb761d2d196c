"""The main job on AT&T's image files, through the installed command alone.

python -m benchmarks.installed
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks import datasets, protocol


def facescale(*arguments):
    subprocess.run([Path(sys.executable).with_name("facescale"), *map(str, arguments), "--quiet"], check=True)


def rank1(folder, number):
    images, labels = datasets.load("att")
    for role, rows in protocol.draw("att", number)._asdict().items():
        for row in rows:
            (folder / role / labels[row]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[row]).save(folder / role / labels[row] / f"{row}.pgm")
    facescale("ingest", folder / "probes", folder / "probes.zarr", "--size", "74x90")
    for method in ("pca", "bpim"):
        model, gallery, matches = (folder / f"{method}-{name}" for name in ("model", "gallery", "matches"))
        facescale("train", folder / "training", model, "--size", "74x90", "--method", method, "--components", 80)
        facescale("enroll", folder / "enrolled", gallery, "--model", model)
        facescale("identify", folder / "probes.zarr", gallery, matches)
        table = pd.read_parquet(matches)
        yield 100 * (table["label"] == table["probe_label"]).mean()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        pca, bpim = np.mean([list(rank1(Path(temporary, str(draw)), draw)) for draw in protocol.DRAWS], axis=0)
    print(f"Rank-1 on AT&T at k = 80: pca {pca:.1f}%, bpim {bpim:.1f}%")
    sys.exit(int(abs(pca - 74.5) > 0.5 or bpim < pca - 4))
