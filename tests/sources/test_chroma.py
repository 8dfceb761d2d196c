import numpy as np
from PIL import Image

from facescale.sources.faces import chroma_of
from facescale.sources.opening import Reading, open_source
from facescale.sources.selection import selected

COLOURS = np.random.default_rng(0).integers(0, 256, (40, 12, 10, 3), np.uint8)
COLOURS[:20] = COLOURS[:20, ..., :1]


def test_files_arrays_and_selections_give_pillows_chroma(tmp_path):
    for number, face in enumerate(COLOURS):
        Image.fromarray(face).save(tmp_path / f"{number:02}.png")
    planes = [Image.fromarray(face).split() for face in COLOURS]
    expected = np.array([[plane.resize((5, 6), Image.Resampling.LANCZOS) for plane in pair] for pair in planes])
    for source in (tmp_path, COLOURS, np.moveaxis(COLOURS, 3, 1) / 255):
        faces = open_source(source, (5, 6), Reading())
        assert chroma_of(faces.parts[0].reader) is None
        assert np.array_equal(chroma_of(faces.parts[1].reader), expected[20:])
        mixed = chroma_of(selected(faces, np.array([30, 2, 21]), 3).parts[0].reader)
        assert np.array_equal(mixed[[0, 2]], expected[[30, 21]])
        assert (mixed[1] == mixed[1, 0]).all()
