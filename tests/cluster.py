"""A real Dask cluster on loopback."""

import contextlib
import subprocess
import sys
from pathlib import Path

from distributed import Client

_LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


@contextlib.contextmanager
def running_cluster(folder, workers=2):
    file = folder / "scheduler.json"
    shared = [*_LOOPBACK, "--scheduler-file", str(file)]
    lines = [["scheduler", "--port", "0", *shared]] + [["worker", "--nthreads", "1", "--no-nanny", *shared]] * workers
    dask = Path(sys.executable).with_name("dask")
    # Another working folder than the client's, as on a real cluster.
    processes = [subprocess.Popen([dask, *line], cwd=folder, stderr=subprocess.DEVNULL) for line in lines]
    try:
        with Client(scheduler_file=str(file), set_as_default=False) as client:
            if workers:
                client.wait_for_workers(workers, timeout=120)
        yield file
    finally:
        for process in processes:
            process.kill()
            process.wait()
