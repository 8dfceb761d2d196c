from concurrent.futures import ThreadPoolExecutor

import numpy  # noqa: F401 (it loads BLAS)
from threadpoolctl import threadpool_info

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
