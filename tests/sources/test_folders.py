import io
import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

import facescale as fs
from facescale.store.location import Location
from tests.sources.support import held, saved
from tests.support import contents


def touch(folder, face, *paths):
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(face).save(folder / path, "PNG")
    return folder


@pytest.mark.parametrize(
    ("paths", "options", "labels"),
    [
        (["007/a.png", "NA/b.png"], {}, ["007", "NA"]),
        (["a.png", "b.png"], {}, [None, None]),
        (
            ["Ada_King_0003.png", "Bo 2.png", "R2D2.png", "x (2).png"],
            {"labels": "filename"},
            ["Ada_King", "Bo", "R2D2", "x"],
        ),
        (["Ada_King_0003.png"], {"labels": "stem"}, ["Ada_King_0003"]),
        (["2020/ada/a.png", "bo/b.png"], {"labels": "folder"}, ["ada", "bo"]),
        (["ada/a.png"], {"labels": "none"}, [None]),
        (["x/p12-front.png"], {"label_pattern": r"p(\d+)"}, ["12"]),
        ([unicodedata.normalize("NFD", "Zoë/a.png")], {}, ["Zoë"]),
    ],
)
def test_labels_follow_the_rule(job, tmp_path, paths, options, labels):
    faces = fs.open_faces(touch(tmp_path, job.probes[0], *paths), **options)
    assert (faces["id"].values.tolist(), faces["label"].values.tolist()) == (paths, labels)


@pytest.mark.parametrize("paths", [["a/b/c.png"], ["a/b.png", "c.png"]])
def test_any_other_tree_needs_a_rule(job, tmp_path, paths):
    with pytest.raises(fs.InputError, match="--labels"):
        fs.open_faces(touch(tmp_path, job.probes[0], *paths))


def test_litter_is_ignored_and_counted_but_no_image_is(job, tmp_path):
    images = ["a/[1].PNG", "a/no extension", "a/wrong.jpg", "a/wrong.txt"]
    photos = touch(tmp_path / "photos", job.probes[0], *images, "__MACOSX/a/x.png", "a/._x.png")
    for name in ("README", ".DS_Store", "a/Thumbs.db"):
        (photos / name).write_text("litter")
    stack = fs.ingest(photos, tmp_path / "stack")
    assert (fs.open_faces(stack)["id"].values.tolist(), stack["ignored"]) == (images, 5)


def test_linked_folders_are_followed_once(job, tmp_path):
    photos = shutil.copytree(job.photos / "synthetic-0000", tmp_path / "a").parent
    (photos / "b").symlink_to(job.photos / "synthetic-0001")
    (photos / "a" / "loop").symlink_to(photos)
    np.testing.assert_array_equal(fs.open_faces(photos)["image"], job.training[:10])


def turned(image):
    exif, data = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(data, "PNG", exif=exif)
    return data.getvalue()


FORMS = {
    "colour": lambda image: saved(image.convert("RGB")),
    "palette": lambda image: saved(image.convert("P")),
    "alpha": lambda image: saved(image.convert("RGBA")),
    "cmyk": lambda image: saved(image.convert("CMYK"), "TIFF"),
    "16-bit": lambda image: saved(Image.fromarray(np.asarray(image).astype(np.uint16) * 257)),
    "16-bit pgm": lambda image: saved(Image.fromarray(np.asarray(image).astype(np.uint16) * 257), "PPM"),
    "turned": turned,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_an_image_gives_the_plain_face(job, tmp_path, form):
    (tmp_path / "face.png").write_bytes(FORMS[form](Image.fromarray(job.probes[0])))
    np.testing.assert_array_equal(fs.open_faces(tmp_path / "face.png")["image"], job.probes[:1])


def test_faces_are_centre_cropped_and_resized_with_lanczos(job, tmp_path):
    touch(tmp_path, np.pad(job.probes[0], [(0, 0), (9, 9)]), "wide.png")
    expected = Image.fromarray(job.probes[0]).resize((14, 16), Image.Resampling.LANCZOS)
    np.testing.assert_array_equal(fs.open_faces(tmp_path, size=(14, 16))["image"][0], expected)


@pytest.mark.parametrize("remote", [False, True])
def test_a_glob_gives_the_images_that_match(job, tmp_path, remote):
    root = Location.of(f"{'memory://' * remote}{tmp_path}/day [1]")
    for path, data in contents(job.photos).items():
        (root / path).write(data)
    assert held(root.url) == held(f"{root.url}/**/*.png") == held(f"{root.url}/*/*") == held(job.photos)
    assert held(f"{root.url}/*-000[01]/00?.png")[1] == held(job.photos)[1][:10]
    assert held(f"{root.url}/synthetic-0001/*.png") == held(job.photos / "synthetic-0001")
    with pytest.raises(fs.MissingError, match="matches no file"):
        fs.open_faces(f"{root.url}/*.jpg")


def test_files_come_in_the_order_of_their_whole_paths(job, tmp_path):
    paths = ["a b/1.png", "a-b/1.png", "a/1.png", "a0/1.png", "B/1.png"]
    assert held(touch(tmp_path, job.probes[0], *paths))[1] == sorted(paths)


def test_a_stack_takes_labels_from_its_ids(job, tmp_path):
    stack = fs.ingest(job.photos, tmp_path / "stack", labels="none")
    assert held(stack, labels="folder") == held(job.photos)
