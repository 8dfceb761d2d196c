"""The usual pipeline: face-major Zarr, `map_blocks`, projection on 80 eigenfaces, FAISS flat, Parquet.

python -m benchmarks.usual PROBES.zarr GALLERY.npz MATCHES.parquet
"""

import sys
from pathlib import Path

import dask.array
import faiss
import numpy as np
import pyarrow as pa
import threadpoolctl
import zarr
from pyarrow import parquet

CHUNK = 4096


def identify(probes, gallery, out):
    with np.load(gallery) as stored:
        mean, eigenfaces, vectors = stored["mean"], stored["eigenfaces"], stored["vectors"]
        labels, ids = pa.array(stored["labels"]), pa.array(stored["ids"])
    names = parquet.read_table(Path(probes).with_suffix(".names"))
    index = faiss.IndexFlatL2(len(eigenfaces))
    index.add(vectors)
    offset = mean @ eigenfaces.T
    Path(out).mkdir()

    def match(block, block_id):
        faiss.omp_set_num_threads(1)
        squares, rows = index.search(block.reshape(len(block), -1).astype(np.float32) @ eigenfaces.T - offset, 1)
        table = names.slice(block_id[0] * CHUNK, len(block))
        columns = {"label": labels.take(rows[:, 0]), "match": ids.take(rows[:, 0]), "distance": np.sqrt(squares[:, 0])}
        table = pa.table({"probe": table["id"], "probe_label": table["label"], **columns})
        parquet.write_table(table, Path(out) / f"{block_id[0]:06}.parquet")
        return rows[:, 0]

    images = dask.array.from_zarr(zarr.open_array(probes, mode="r"))
    with threadpoolctl.threadpool_limits(1):  # the blocks run side by side
        images.map_blocks(match, drop_axis=(1, 2), meta=np.empty(0, np.int64)).compute()


if __name__ == "__main__":
    identify(*sys.argv[1:])
