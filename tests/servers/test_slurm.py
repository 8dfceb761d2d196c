import os
import shutil
import subprocess
from pathlib import Path

import pandas as pd
import psutil
import pytest

import facescale as fs
from tests.cluster import until

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.usefixtures("slurm")


def output(*line, **options):
    return subprocess.run(line, capture_output=True, text=True, check=True, **options).stdout.split()


def jobs(name, state="all"):
    states = [] if state == "all" else ["--states", state]
    return output("squeue", "--noheader", "--format=%i", "--name", name, *states)


@pytest.fixture
def template(day, tmp_path, monkeypatch):
    shutil.copytree(day.data / "out", tmp_path / "out")
    shutil.copytree(ROOT / "cluster/slurm", tmp_path, dirs_exist_ok=True)
    text = (tmp_path / "job.toml").read_text()
    (tmp_path / "job.toml").write_text(text.replace('# interface = "ib0"', 'interface = "lo"'))
    for name, value in {"DATA": str(tmp_path), "DAY": "monday", "DASK_FACESCALE__SLURM_POLL": "1 s"}.items():
        monkeypatch.setenv(name, value)
    return tmp_path / "job.toml"


def test_a_submitted_job_gives_the_matches_of_threads_though_workers_and_driver_are_lost(template, day, tmp_path):
    def parts():
        return set(tmp_path.glob("out/monday.parquet.unfinished/[!.]*.*")) - set(tmp_path.glob("out/*/0-UNF*"))

    slow = {"DASK_DISTRIBUTED__WORKER__PRELOAD": repr([str(ROOT / "tests/slow.py")]), "SLOW_WRITE": "1.5"}
    (driver,) = output("sbatch", "--parsable", "facescale.sbatch", "job.toml", cwd=tmp_path, env=os.environ | slow)
    until(parts)
    workers = jobs("dask-worker")
    assert len(workers) == 2
    lines = [process.cmdline() for process in psutil.process_iter() if "--tls-key" in process.cmdline()]
    assert lines
    assert all(any(word.startswith("tls://127.0.0.") for word in line) for line in lines)
    assert {keys.stat().st_mode & 0o777 for keys in tmp_path.glob(".facescale-keys-*")} == {0o700}

    output("scancel", "--full", "--signal=KILL", *workers)
    until(lambda: not set(workers) & set(jobs("dask-worker")))
    done = parts()
    until(lambda: parts() - done)

    output("scancel", "--batch", "--signal=USR1", driver)  # as the time limit draws near
    until(lambda: jobs("facescale", "PENDING") and not jobs("dask-worker"))
    done = {part.stat().st_mtime_ns for part in parts()}
    assert not (tmp_path / "out/monday.parquet").exists()
    output("scontrol", "update", f"JobId={driver}", "StartTime=now+3")  # Slurm would hold it for two minutes
    until(lambda: not jobs("facescale") and not jobs("dask-worker"), 200)

    log = (tmp_path / f"facescale-{driver}.log").read_text()
    assert "JobState=COMPLETED" in output("scontrol", "show", "job", driver), log
    assert "Interrupted" in log
    assert "Traceback" not in log
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/monday.parquet"), day.matches)
    assert done <= {part.stat().st_mtime_ns for part in tmp_path.glob("out/monday.parquet/*")}
    assert not list(tmp_path.glob(".facescale-keys-*"))


def test_one_job_may_hold_several_workers(template, day, tmp_path):
    template.write_text(template.read_text().replace("cores = 2", "cores = 2\nprocesses = 2"))
    submitted = []
    fs.run(template, on_step=lambda step: submitted.extend(jobs("dask-worker")))
    assert len(submitted) == 1
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/monday.parquet"), day.matches)
    until(lambda: not jobs("dask-worker"))


def test_slurms_refusal_and_a_misspelt_option_are_named(template, tmp_path):
    text = template.read_text()
    assert fs.run(template, dry_run=True)["worker_memory"] == 4 << 30
    for old, new, message in [
        ('# queue = "batch"', 'queue = "none"', "Slurm refused.*[Ii]nvalid partition"),
        ("walltime", "waltime", "Did you mean `walltime`"),
        ("cores = 2", "", "cores and memory"),
        ("cores = 2", "cores = 2\nsecurity = false", "`security` is not an option"),
    ]:
        template.write_text(text.replace(old, new))
        with pytest.raises(fs.FacescaleError, match=message):
            fs.run(template)
    assert not jobs("dask-worker")
    assert not list(tmp_path.glob(".facescale-keys-*"))
