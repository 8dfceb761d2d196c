import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401 (it loads BLAS)
from threadpoolctl import threadpool_info

from facescale.runtime import graph
from facescale.runtime.graph import one_blas_thread


def threads():
    return {pool["filepath"]: pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_the_limit_holds_and_is_undone_although_another_thread_ends_it():
    before = threads()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        for opener, closer in ((first, second), (second, first)):
            limit = one_blas_thread()
            opener.submit(limit.__enter__).result()
            assert 1 in threads().values()
            closer.submit(limit.__exit__, None, None, None).result()
            assert threads() == before


def test_a_blas_that_is_loaded_later_is_limited_too():
    program = """
from tests.runtime.test_graph import one_blas_thread, threads
with one_blas_thread():
    import scipy.special
with one_blas_thread():
    assert set(threads().values()) == {1}
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_blas_that_counts_for_each_thread_is_limited_in_this_one(monkeypatch):
    class Library(threading.local):
        filepath, num_threads = "openmp", 4

        def set_num_threads(self, count):
            self.num_threads = count

    library = Library()
    monkeypatch.setattr(graph, "_libraries", lambda modules: [library])
    with one_blas_thread():
        assert library.num_threads == 1
    assert library.num_threads == 4
