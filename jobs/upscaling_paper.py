"""Make Muresan and Parks's comparisons again, on any set of aligned faces.

python jobs/upscaling_paper.py FACES FOLDER [--size WxH] [--labels RULE] [--non-face IMAGE]

Every fifth person is held out, and the others train. FOLDER gets the paper's figures 3, 4 and 5, each with
the tuned method beside the published one, and a table of PSNR.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import facescale as fs

FIGURES = {4: "figure-3.png", 8: "figure-4.png"}
METHODS = ("paper", "tuned")
SHOWN, CELL, CAPTION = 4, 192, 20  # faces in a figure; the least width of each, and a caption's height, in pixels


def split(faces):
    """Training faces, test faces, and the rows of the test faces to show. An unlabelled face is its own person."""
    names = zip(faces["label"].values, faces["id"].values, strict=True)
    people = np.array([label if isinstance(label, str) else name for label, name in names])
    tested = np.isin(people, np.unique(people)[::5])
    shown = np.unique(people[tested], return_index=True)[1][:SHOWN]
    return faces.isel(face=~tested), faces["image"].isel(face=tested).to_numpy(), shown


def enlargements(faces, factor, priors):
    small, size = fs.downscale(faces, factor), faces.shape[:0:-1]
    results = {
        name: np.stack([Image.fromarray(face).resize(size, kind) for face in small["image"].to_numpy()])
        for name, kind in (("replication", Image.NEAREST), ("cubic", Image.BICUBIC))
    }
    return results | {name: fs.upscale(small, prior)["image"].to_numpy() for name, prior in priors.items()}


def draw(columns, rows, path):
    """A captioned column for each entry."""
    grid = np.hstack([np.vstack(faces[rows]) for faces in columns.values()])
    zoom = -(-CELL * len(columns) // grid.shape[1])
    grid = np.pad(grid.repeat(zoom, axis=0).repeat(zoom, axis=1), [(CAPTION, 0), (0, 0)], constant_values=255)
    figure = Image.fromarray(grid).convert("RGB")
    for number, name in enumerate(columns):
        caption = f"{name} (an estimate)" if name in METHODS else name
        ImageDraw.Draw(figure).text((number * figure.width // len(columns) + 4, 4), caption, "black")
    figure.save(path)


def scenery(size):
    """Random blotches at every scale, as in a photo of clouds."""
    down, across = np.meshgrid(np.fft.fftfreq(size[1]), np.fft.fftfreq(size[0]), indexing="ij")
    noise = np.fft.fft2(np.random.default_rng(0).normal(size=down.shape))
    clouds = np.fft.ifft2(noise / (np.hypot(down, across) + 0.02) ** 1.5).real
    return (128 + 35 * (clouds - clouds.mean()) / clouds.std()).clip(0, 255).astype(np.uint8)[None]


def compare(source, folder, size=None, labels=None, non_face=None):
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise fs.ExistsError(f"{folder} exists. Name a new or empty folder.")
    training, faces, shown = split(fs.open_faces(source, size, labels=labels))
    grid = faces.shape[:0:-1]
    other = fs.open_faces(non_face, grid)["image"][:1].to_numpy() if non_face else scenery(grid)
    priors = {method: fs.train_prior(training, method=method) for method in METHODS}
    folder.mkdir(parents=True, exist_ok=True)
    lines = [",".join(["factor", "replication", "cubic", *METHODS])]
    for factor, name in FIGURES.items():
        results = enlargements(faces, factor, priors)
        draw({"original": faces, **results}, shown, folder / name)
        lines.append(",".join([str(factor), *(f"{fs.psnr(result, faces).mean():.2f}" for result in results.values())]))
    results = [{"original": other, **enlargements(other, factor, priors)} for factor in FIGURES]
    draw({name: np.vstack([one[name] for one in results]) for name in results[0]}, slice(None), folder / "figure-5.png")
    (folder / "psnr.csv").write_text("\n".join(lines) + "\n")
    print(*lines, sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", metavar="FACES")
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--size", help="the grid, as WIDTHxHEIGHT")
    parser.add_argument("--labels", help="where labels come from, as in facescale's commands")
    parser.add_argument("--non-face", help="an image with no face in it; the default is generated clouds")
    try:
        compare(**vars(parser.parse_args()))
    except fs.InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
