import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage.transform import SimilarityTransform, warp

import facescale as fs
from benchmarks import datasets
from facescale.sources.cutting import aligning
from facescale.sources.synthetic import synthetic_faces
from tests.sources.support import error, held, pixels

SIZE = (48, 56)
TEMPLATE = np.array([[16, 24], [31, 24], [23.5, 34], [17, 42], [30, 42]])
COLUMNS = [f"{name}_{axis}" for name in ("left_eye", "right_eye", "nose", "mouth_left", "mouth_right") for axis in "xy"]


def scenes(folder, faces, template, labels=None, turn=0.7, scales=(1.2, 3), form="png"):
    """Faces turned, scaled and pasted into larger images by scikit-image, with a table of their landmarks."""
    random, rows = np.random.default_rng(0), []
    folder.mkdir(exist_ok=True)
    for number, face in enumerate(faces):
        scale, middle = random.uniform(*scales), (np.array(face.shape[::-1]) - 1) / 2
        side = int(scale * len(face) * 1.6)
        placed = SimilarityTransform(translation=-middle) + SimilarityTransform(
            scale=scale, rotation=random.uniform(-turn, turn), translation=side / 2 + random.uniform(-3, 3, 2)
        )
        scene = warp(face, placed.inverse, output_shape=(side, side + 9), order=3, cval=90, preserve_range=True)
        Image.fromarray(scene.round().astype(np.uint8)).save(folder / f"{number:03}.{form}", compress_level=1)
        rows.append([f"{number:03}.{form}", *placed(template).ravel()])
    return pd.DataFrame(rows, columns=["path", *COLUMNS]).assign(**{} if labels is None else {"label": labels})


def listed(folder, table, name="faces.csv", **options):
    table.to_csv(folder / name, index=False, **options)
    return folder / name


@pytest.fixture(scope="module")
def faces():
    return synthetic_faces(range(6), 2, SIZE)[0]


@pytest.fixture(scope="module")
def pasted(faces, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes")
    return folder, scenes(folder, faces, TEMPLATE)


@pytest.mark.parametrize("points", [2, 3, 5])
def test_landmarks_give_back_the_face(faces, pasted, points):
    folder, table = pasted
    table = table[["path", *COLUMNS[: 2 * points]]]
    clean = pixels(listed(folder, table), SIZE, template=TEMPLATE)
    assert error(clean, faces) < 1.2 < error(clean[:, 1:], faces[:, :-1]) / 3
    other_side = table.rename(columns=lambda n: n.replace(*["left", "right"][:: 1 if "left" in n else -1]))
    for file in listed(folder, other_side, "swapped.csv"), listed(folder, table, "commas.csv", sep=";", decimal=","):
        np.testing.assert_array_equal(pixels(file, SIZE, template=TEMPLATE), clean)


def test_a_table_of_landmarks_aligns_the_images_of_an_archive(pasted, tmp_path):
    file, archive = listed(*pasted), shutil.make_archive(tmp_path / "a", "zip", pasted[0])
    assert held(archive, SIZE, labels=file) == held(file, SIZE)


@given(points=st.sampled_from([3, 5]), turn=st.floats(-3.14, 3.14), scale=st.floats(0.2, 50), shift=st.floats(0, 4000))
def test_any_similarity_is_found(points, turn, scale, shift):
    placed = SimilarityTransform(scale=scale, rotation=turn, translation=(shift, -shift))
    found = aligning(placed(TEMPLATE + 0.5)[:points] - 0.5, TEMPLATE)
    np.testing.assert_allclose(found, placed.params[:2], atol=1e-6)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_marks_refer_to_the_upright_image_however_it_is_reduced(faces, tmp_path, orientation):
    face = Image.fromarray(faces[0]).resize((48 * 13, 56 * 13), Image.LANCZOS)
    scene, exif = Image.fromarray(np.pad(face, [(101, 30), (53, 16)], "edge")), Image.Exif()
    exif[0x0112] = orientation
    turns = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}  # the inverse of each orientation
    (scene.transpose(turns[orientation]) if orientation > 1 else scene).save(tmp_path / "a.jpg", exif=exif, quality=95)
    marks = [*((TEMPLATE + 0.5) * 13 - 0.5 + (53, 101)).ravel(), 53, 101, *face.size]
    file = listed(tmp_path, pd.DataFrame([["a.jpg", *marks]], columns=["path", *COLUMNS, "x", "y", "w", "h"]))
    for options in {"template": TEMPLATE}, {"align": "box"}:
        assert error(pixels(file, SIZE, **options)[0], face.resize(SIZE, Image.LANCZOS)) < 0.5


@pytest.mark.parametrize("scale", [1.7, 2.6, 5.3, 11])
@pytest.mark.parametrize("align", ["eyes", "box", "none"])
def test_reducing_is_anti_aliased(tmp_path, scale, align):
    stripes = np.indices((700, 700))[1] % 2 * 255
    side = round(50 * scale)
    Image.fromarray(stripes.astype(np.uint8)[:side, :side]).save(tmp_path / "a.png")
    marks = np.array([22, 24, 30, 25, 5, 5, 24, 28]) * scale
    file = listed(tmp_path, pd.DataFrame([["a.png", *marks]], columns=["path", *COLUMNS[:4], "x", "y", "w", "h"]))
    assert error(pixels(file, (24, 28), align=align), 127.5) < 4


def test_boxes_give_the_crops_and_number_the_faces_of_one_image(faces, tmp_path):
    Image.fromarray(np.hstack(faces[:2])).save(tmp_path / "a.png")
    for text in "x,y,width,height\na.png,0,0,48,56\na.png,48,0,48,56", "x1,y1,x2,y2\na.png,0,0,48,56\na.png,48,0,96,56":
        (tmp_path / "faces.csv").write_text("path," + text)
        assert held(tmp_path / "faces.csv")[:2] == (faces[:2].tobytes(), ["a.png", "a.png#2"])
        assert held(tmp_path / "faces.csv", (20, 20))[0] == held(faces[:2], (20, 20))[0]
    widened = np.pad(np.hstack(faces[:2]), [(14, 14), (12, 12)], "edge")
    np.testing.assert_array_equal(pixels(tmp_path / "faces.csv", margin=0.25), [widened[:, :72], widened[:, 48:]])


def test_a_model_prepares_probes_as_its_training_faces(faces, pasted, tmp_path):
    folder, table = pasted
    table = table.assign(x=20, y=20, width=40, height=40)
    file = listed(folder, table)
    for number, options in enumerate([{"align": "eyes", "template": "10,12 20,12"}, {"margin": 0.3}]):
        stack = fs.ingest(file, tmp_path / f"stack{number}", size=(30, 36), **options)
        gallery = fs.enroll(stack, tmp_path / f"gallery{number}", model=fs.train(stack, method="pca", components=5))
        assert (fs.identify(file, gallery).compute()["distance"] < 1e-6).all()
        usual = fs.ingest(file, tmp_path / "usual", size=(30, 36), overwrite=True)
        with pytest.raises(fs.InputError, match="but the training faces by"):
            fs.identify(usual, gallery)
        assert len(fs.identify(usual, gallery, align="none")) == len(faces)
    with pytest.raises(fs.InputError, match="training faces were cut out by face boxes"):
        fs.identify(listed(folder, pasted[1]), gallery)


def test_a_template_follows_its_faces_to_another_grid(pasted, tmp_path):
    large = fs.ingest(listed(*pasted), tmp_path / "large", size=SIZE, template=TEMPLATE)
    small = fs.ingest(large, tmp_path / "small", size=(24, 24))
    np.testing.assert_allclose(small["geometry"]["template"], (TEMPLATE + 0.5 - (0, 4)) / 2 - 0.5)


def test_rows_without_a_usable_face_are_bad_images(pasted, tmp_path):
    folder, table = pasted[0], pasted[1][["path", *COLUMNS[:6]]].copy()
    table.loc[1, "nose_x"] = np.nan
    table.loc[2, COLUMNS[:6]] += 5000
    table.loc[3, COLUMNS[:6]] = 10, 10, 30, 10, 20, 10
    summary = fs.ingest(listed(folder, table), tmp_path / "stack", size=SIZE, skip_bad=True)
    causes = pd.read_csv(summary["skipped_table"])["cause"]
    assert [word in cause for word, cause in zip(["lacks", "outside", "form a face"], causes, strict=True)] == [
        True
    ] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--size"),
        ({"size": SIZE, "align": "box"}, "needs a face box"),
        ({"size": SIZE, "align": "five", "template": "9,9 19,9"}, "5 points"),
        ({"size": SIZE, "template": "9,9"}, "--template"),
        ({"size": SIZE, "margin": 0.2}, "face boxes"),
        ({"size": SIZE, "margin": 20}, "--margin"),
    ],
)
def test_a_wrong_option_is_refused(pasted, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.open_faces(listed(*pasted), **options)


def test_aligned_real_faces_identify_as_well_as_the_originals(real_faces, tmp_path):
    images, labels = datasets.load("att", (74, 90))
    template = np.array([[23, 41], [50, 41], [36.5, 57], [26, 71], [47, 71]])
    model = fs.train(images[:200], labels=labels[:200], method="bpim", restarts=1, template=template)
    gallery = fs.enroll(images[200::10], tmp_path / "gallery", model=model, labels=labels[200::10])
    probes = np.flatnonzero((np.arange(400) >= 200) & (np.arange(400) % 10 > 0))
    file = listed(tmp_path, scenes(tmp_path, images[probes], template, labels[probes], scales=(0.9, 2)))

    def right(source, **options):
        matches = fs.identify(source, gallery, **options).compute()
        return (matches["label"] == matches["probe_label"]).mean()

    original = right(images[probes], labels=labels[probes])
    assert original > 0.6
    for align in ("eyes", "three", "five"):
        assert abs(right(file, align=align) - original) <= 0.02
