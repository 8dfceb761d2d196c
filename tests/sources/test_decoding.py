import struct
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image

import facescale as fs
from facescale.sources.faces import chroma_of
from facescale.sources.opening import Reading, open_source
from tests.sources.support import error, pixels, saved


def heic(image):
    pillow_heif.register_heif_opener()
    return saved(image.convert("RGB"), "HEIF", quality=95)


def turned(image, form):
    exif = Image.Exif()
    exif[0x0112] = 8
    return saved(image.transpose(Image.Transpose.ROTATE_270), form, exif=exif, quality=98, lossless=form == "WEBP")


def deep(image, scale, dtype):
    return saved(Image.fromarray((np.asarray(image, float) * scale).astype(dtype)), "TIFF")


EXACT = {
    "gif": lambda image: saved(image, "GIF"),
    "bmp": lambda image: saved(image, "BMP"),
    "jpeg 2000": lambda image: saved(image, "JPEG2000"),
    "turned tiff": lambda image: turned(image, "TIFF"),
    "turned webp": lambda image: turned(image, "WEBP"),
    "grey and alpha": lambda image: saved(image.convert("LA")),
    "fractions": lambda image: deep(image, 1 / 255, np.float32),
    "floats": lambda image: deep(image, 1, np.float32),
    "32-bit": lambda image: deep(image, 1, np.int32),
    "8 bits in 16": lambda image: deep(image, 1, np.uint16),
    "big-endian": lambda image: deep(image, 257, ">u2"),
    "12-bit pgm": lambda image: b"P5 21 24 4095 " + np.rint(np.asarray(image) * (4095 / 255)).astype(">u2").tobytes(),
}
LOSSY = {
    "jpeg": lambda image: saved(image.convert("RGB"), "JPEG", quality=98),
    "cmyk jpeg": lambda image: saved(image.convert("CMYK"), "JPEG", quality=98),
    "rgb jpeg": lambda image: saved(image.convert("RGB"), "JPEG", quality=98, keep_rgb=True),
    "turned jpeg": lambda image: turned(image, "JPEG"),
    "lab": lambda image: saved(image.convert("RGB").convert("LAB"), "TIFF"),
    "heic": heic,
}


@pytest.mark.parametrize("form", [*EXACT, *LOSSY])
def test_every_kind_of_image_gives_the_plain_face_whatever_its_name(job, tmp_path, form):
    (tmp_path / "face").write_bytes((EXACT | LOSSY)[form](Image.fromarray(job.probes[0])))
    assert error(pixels(tmp_path)[0], job.probes[0]) <= (form in LOSSY)


def test_twelve_bits_in_a_deeper_file_need_white(job, tmp_path):
    (tmp_path / "face.tif").write_bytes(deep(job.probes[0], 16, np.uint16))
    with pytest.raises(fs.InputError, match=r"face\.tif has values .* --white"):
        pixels(tmp_path)
    np.testing.assert_array_equal(pixels(tmp_path, white=4080), job.probes[:1])


def test_a_large_jpeg_gives_the_face_and_colour_of_a_whole_decoding(job, tmp_path):
    photo = Image.fromarray(np.moveaxis(job.probes[[0, 9, 19]], 0, 2)).resize((1003, 757), Image.LANCZOS)
    photo.save(tmp_path / "a.jpg", quality=95)
    planes = Image.open(tmp_path / "a.jpg").crop((170, 0, 832, 757)).resize((21, 24), Image.LANCZOS)
    reader = open_source(tmp_path, (21, 24), Reading()).parts[0].reader
    found = np.dstack([reader.read().values.reshape(24, 21), *chroma_of(reader)[0]])
    assert error(found, np.dstack([planes.convert("L"), planes])) < 0.6


def claiming(width, height):
    data = saved(Image.new("L", (8, 8)))
    header = b"IHDR" + struct.pack(">II", width, height) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


BAD = {
    "it is empty": b"",
    "not in a known image format": b"<html>Not found</html>",
    "truncated": saved(Image.effect_noise((40, 40), 50), "JPEG")[:-300],
    "175,000,000 pixels": claiming(20_000, 20_000),
    "250,000,000 pixels": saved(Image.new("L", (9, 9)), "JPEG").replace(b"\0\x09\0\x09", b"\xf0\0\xf0\0"),
    "several pages": saved(Image.new("L", (9, 9)), "TIFF", save_all=True, append_images=[Image.new("L", (9, 9))]),
    "EPS data": saved(Image.new("L", (9, 9)), "EPS"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_image_is_named_with_its_cause(tmp_path, cause):
    (tmp_path / "a.png").write_bytes(BAD[cause])
    with pytest.raises(fs.InputError, match=rf"a\.png: .*{cause}.* --skip-bad"):
        pixels(tmp_path, (8, 8))


def test_a_damaged_image_without_an_extension_is_not_litter(tmp_path):
    (tmp_path / "face").write_bytes(BAD["truncated"][:50])
    with pytest.raises(fs.InputError, match="Cannot read the image"):
        pixels(tmp_path)


def test_heic_without_its_extra_says_what_to_install(job, tmp_path, monkeypatch):
    (tmp_path / "a.HEIC").write_bytes(heic(Image.fromarray(job.probes[0])))
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(fs.InputError, match=r"\.\[heic\]"):
        pixels(tmp_path)
