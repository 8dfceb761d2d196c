import os
import shutil
from unittest import mock

from facescale.store.location import Location


def test_a_write_lands_although_another_job_sweeps_its_folder(tmp_path):
    sweeps, replace = [tmp_path / "pending"] * 2, os.replace

    def swept_first(*paths):
        if sweeps:
            shutil.rmtree(sweeps.pop())
        replace(*paths)

    with mock.patch("os.replace", swept_first):
        Location.of(tmp_path / "pending" / "file").write(b"kept")
    assert not sweeps
    assert {path.name: path.read_bytes() for path in (tmp_path / "pending").iterdir()} == {"file": b"kept"}


def test_a_direct_write_replaces_a_file_that_was_cut_short(tmp_path):
    (tmp_path / "file").write_bytes(b"wh")
    Location.of(tmp_path / "file").write_directly(b"whole")
    assert (tmp_path / "file").read_bytes() == b"whole"
