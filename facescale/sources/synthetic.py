"""Drawn faces of people who do not exist, for the demonstration and the tests."""

import numpy as np

from facescale.kernels.arrays import FloatArray, GreyArray, Size


def synthetic_faces(people: range, photos: int, size: Size = (48, 56), seed: int = 0) -> tuple[GreyArray, list[str]]:
    """Photos of each person, as (face, y, x), with their labels.

    A person keeps their features from photo to photo, while pose, light and expression change.
    """
    images = [_photos(np.random.default_rng([seed, person]), photos, size) for person in people]
    return np.concatenate(images), [f"synthetic-{person:04}" for person in people for _ in range(photos)]


def _photos(random: np.random.Generator, count: int, size: Size) -> GreyArray:
    def trait(mean: float, spread: float) -> float:
        return mean + spread * random.uniform(-1, 1)

    def change(spread: float) -> FloatArray:
        return random.normal(0, spread, (count, 1, 1))

    down, across = np.meshgrid(np.linspace(-1, 1, size[1]), np.linspace(-1, 1, size[0]), indexing="ij")
    tilt = change(0.03)
    x, y = across + tilt * down + change(0.02), down - tilt * across + change(0.02)

    def oval(centre_x: float, centre_y: float | FloatArray, width: float | FloatArray, height: float) -> FloatArray:
        radius = np.hypot((np.abs(x) - centre_x) / width, (y - centre_y) / height)
        return np.clip(0.5 + (1 - radius) * height * 18, 0, 1)

    skin, hair = trait(165, 45), trait(65, 45)
    eye_x, eye_y, nose_y, mouth_y = (
        trait(0.31, 0.05),
        trait(-0.12, 0.06),
        trait(0.24, 0.06),
        trait(0.53, 0.06),
    )
    head_width = trait(0.72, 0.09)
    head = oval(0, 0.05, head_width, trait(0.86, 0.07))
    fringe = np.clip(0.5 + (y - trait(-0.55, 0.13) - trait(0, 0.15) * x - trait(0.3, 0.2) * x**2) * 14, 0, 1)
    marks = sum(trait(0, 5) * np.cos(trait(0, 8) * x + trait(0, 8) * y + trait(0, 3)) for _ in range(8))
    layers = [
        (oval(0, trait(-0.15, 0.1), head_width + trait(0.1, 0.06), trait(0.85, 0.1)), hair),
        (head * fringe, (skin + marks) * (1 - 0.3 * x**2)),
        (oval(eye_x, eye_y - trait(0.16, 0.03) + change(0.01), trait(0.17, 0.04), trait(0.035, 0.015)), hair),
        (oval(eye_x, eye_y, trait(0.14, 0.025), trait(0.06, 0.015)), skin * 1.15),
        (oval(eye_x, eye_y, 0.065, 0.06), trait(40, 25)),
        (oval(0, nose_y - 0.14, trait(0.06, 0.02), 0.18), skin * 1.08),
        (oval(trait(0.07, 0.025), nose_y, 0.06, 0.03), skin * 0.6),
        (
            oval(0, mouth_y - (0.4 + change(0.3)) * x**2, trait(0.26, 0.06) + change(0.015), trait(0.05, 0.02)),
            skin / 2,
        ),
    ]
    image = 110 + change(8) + 0 * x
    for cover, level in layers:
        image += cover * (level - image)
    image *= 1 + change(0.06) + change(0.1) * across + change(0.05) * down
    return np.rint(image + random.normal(0, 2.5, image.shape)).clip(0, 255).astype(np.uint8)
