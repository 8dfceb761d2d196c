import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import facescale as fs
from facescale.kernels import pixels
from facescale.sources import images, plain
from tests.sources.support import held, saved

SIDES = st.integers(1, 70)


def pictures(seed, size, mode, count=18):
    """Noise of several grains, so that PNG uses each of its filters."""
    random = np.random.default_rng(seed)
    grains = [random.integers(0, 256, (*random.integers(1, 30, 2), 3), np.uint8) for _ in range(count)]
    return [Image.fromarray(grain).resize(size).convert(mode) for grain in grains]


def by_pillow(data):
    image = Image.open(io.BytesIO(data))
    image.draft("L", None)
    return np.asarray(image.convert("L"))


FORMS = [
    *[("PNG", mode, {"optimize": best}) for mode in ("L", "LA", "RGB", "RGBA") for best in (False, True)],
    *[("JPEG", "RGB", {"subsampling": sampling}) for sampling in range(3)],
    ("JPEG", "L", {"optimize": True}),
    ("JPEG", "L", {"subsampling": 2}),
    ("PPM", "L", {}),
]


@pytest.mark.parametrize(("form", "mode", "options"), FORMS)
@settings(max_examples=8)
@given(seed=st.integers(0, 99), size=st.tuples(SIDES, SIDES))
def test_files_decoded_together_have_pillows_pixels(form, mode, options, seed, size):
    files = [saved(image, form, **options) for image in pictures(seed, size, mode)]
    found = {row: face for rows, faces in plain.decoded(files, bool) for row, face in zip(rows, faces, strict=True)}
    np.testing.assert_array_equal([found[row] for row in range(len(files))], list(map(by_pillow, files)))


@pytest.mark.parametrize("form", ["PNG", "JPEG", "PPM"])
@given(place=st.integers(0, 10**6), damage=st.sampled_from([b"", b"\0", b"\x7f", b"\xff", b"\xff\xd3", b"\xff\xd9"]))
def test_a_damaged_file_changes_no_other_and_is_never_read_otherwise_than_by_pillow(form, place, damage):
    files = [saved(image, form) for image in pictures(0, (30, 40), "L")]
    place %= len(files[5])
    files[5] = files[5][:place] + (damage and damage + files[5][place + len(damage) :])
    for rows, faces in plain.decoded(files, bool):
        np.testing.assert_array_equal(faces, [by_pillow(files[row]) for row in rows])


@given(seed=st.integers(0, 99), before=st.tuples(SIDES, SIDES), after=st.tuples(SIDES, SIDES))
def test_faces_resized_together_have_pillows_pixels(seed, before, after):
    faces = np.random.default_rng(seed).integers(0, 256, (1 + seed % 40, *before[::-1]), np.uint8)
    expected = [
        Image.fromarray(face).resize((after[0], before[1]), Image.LANCZOS).resize(after, Image.LANCZOS)
        for face in faces
    ]
    np.testing.assert_array_equal(pixels.resized(faces, after), expected)


def test_a_large_job_gives_the_faces_of_a_small_one(tmp_path, monkeypatch):
    exif = Image.Exif()
    exif[0x0112] = 6
    forms = [
        *FORMS[::2],
        ("PNG", "L", {"exif": exif}),
        ("JPEG", "L", {"exif": exif}),
        ("JPEG", "L", {"progressive": 1}),
    ]
    for kind, (form, mode, options) in enumerate(forms):
        for number, image in enumerate(pictures(kind, (40 + kind * 20, 50 + kind * 15), mode, 32)):
            if mode == "RGBA" and number == 3:
                image.putalpha(100)
            (tmp_path / f"{kind:02}-{number:02}.png").write_bytes(saved(image, form, **options))
    small = held(tmp_path, (21, 24))
    stack = fs.ingest(tmp_path, tmp_path / ".stack", size=(40, 50))
    smaller = held(stack, (21, 24))
    monkeypatch.setattr(images, "MANY", 1)
    assert held(tmp_path, (21, 24)) == small
    assert held(stack, (21, 24)) == smaller


@given(sizes=st.lists(st.tuples(st.integers(14, 34), st.integers(14, 34)), max_size=20))
def test_jpeg_files_of_several_sizes_keep_their_own_pixels(sizes):
    files = [saved(pictures(seed, size, "RGB", 1)[0], "JPEG") for seed, size in enumerate(sizes)]
    groups = list(plain.decoded(files, bool))
    assert sorted(row for rows, _ in groups for row in rows) == list(range(len(files)))
    for rows, faces in groups:
        np.testing.assert_array_equal(faces, [by_pillow(files[row]) for row in rows])
