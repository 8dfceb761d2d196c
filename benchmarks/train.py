"""Train with defaults on 1,000 LFWcrop faces of 74×90, beside OpenCV's `EigenFaceRecognizer.train`.

python -m benchmarks.train
"""

import cv2
import numpy as np

import facescale as fs
from benchmarks import measuring
from benchmarks.identify import people


def main():
    *_, images, labels = people()
    numbers, models = np.unique(labels, return_inverse=True)[1].astype(np.int32), {}

    def peer():
        models["peer"] = cv2.face.EigenFaceRecognizer_create(80)
        models["peer"].train(list(images), numbers)

    def check():
        assert models["peer"].predict(images[7])[0] == numbers[7]
        vectors = models["ours"].encode(images)
        assert np.square(vectors - vectors[7]).sum(axis=1).argsort()[0] == 7

    measuring.prepare()
    ours = measuring.call(lambda: models.update(ours=fs.train(images, labels=labels, quiet=True)))
    measuring.compare("`fs.train`", ours, measuring.call(peer), check, runs=3, warm=False)


if __name__ == "__main__":
    main()
