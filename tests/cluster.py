"""A real Dask cluster on loopback."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

from distributed import Client

DASK = Path(sys.executable).with_name("dask")
_LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


class Processes(contextlib.ExitStack):
    """Starts processes, and kills those that are left at the end."""

    def start(self, *line, **options):
        process = self.enter_context(subprocess.Popen(list(map(str, line)), **options))
        self.callback(process.kill)
        return process


class Cluster(Processes):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.file = folder, folder / "scheduler.json"
        self.scheduler = self._dask([], "scheduler", "--port", "0")
        self.client = self.enter_context(Client(scheduler_file=str(self.file), set_as_default=False))

    def _dask(self, prefix, *line):
        # Another working folder than the client's, as on a real cluster.
        line = [*prefix, DASK, *line, *_LOOPBACK, "--scheduler-file", self.file]
        return self.start(*line, cwd=self.folder, stderr=subprocess.DEVNULL)

    def worker(self, *options, prefix=()):
        return self._dask(prefix, "worker", "--nthreads", "1", "--no-nanny", *options)

    def wait_for(self, workers):
        until(lambda: len(self.client.nthreads()) == workers)


@contextlib.contextmanager
def running_cluster(folder, workers=2):
    with Cluster(folder) as cluster:
        for _ in range(workers):
            cluster.worker()
        cluster.wait_for(workers)
        yield cluster.file


def until(ready, seconds=60, pause=0.01):
    deadline = time.monotonic() + seconds
    while not (value := ready()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return value
