import io

import numpy as np

import facescale as fs


def saved(image, form="PNG", **options):
    data = io.BytesIO()
    image.save(data, form, **options)
    return data.getvalue()


def held(source, size=None, **options):
    """A source's pixels, ids and labels, in a form that `==` compares."""
    faces = fs.open_faces(source, size, **options)
    return faces["image"].values.tobytes(), faces["id"].values.tolist(), faces["label"].values.tolist()


def pixels(source, size=None, **options):
    return fs.open_faces(source, size, **options)["image"].to_numpy()


def error(a, b):
    """The mean difference in grey levels."""
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()
