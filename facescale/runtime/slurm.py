"""Workers that are Slurm jobs, beside a scheduler in this process."""

import asyncio
import contextlib
import inspect
import logging
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, Status

from facescale.errors import FacescaleError, InputError
from facescale.runtime.cluster import WORKER_SETTINGS, scheduler_options

_QUEUE_POLL = "30 s"
_FIXED = {"self", "scheduler", "name", "job_cls", "loop", "asynchronous", "security", "protocol", "scheduler_cls"}
_FIXED |= {"host", "dashboard_address"}  # dask-jobqueue takes these only in `scheduler_options`


def option_names() -> list[str]:
    """dask-jobqueue's options, less those that would turn TLS off or have no meaning in a job file."""
    try:
        from dask_jobqueue.core import Job, JobQueueCluster
        from dask_jobqueue.slurm import SLURMJob
    except ImportError:
        raise InputError("[cluster.slurm] needs dask-jobqueue. Install facescale with the extra [slurm].") from None
    parameters = [p for kind in (JobQueueCluster, Job, SLURMJob) for p in inspect.signature(kind).parameters.values()]
    return sorted({p.name for p in parameters if p.kind is not p.VAR_KEYWORD} - _FIXED)


def job_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options of each worker's job, with our settings added to the user's."""
    # The kernels release the GIL, and threads share one copy of the gallery.
    chosen = {"processes": dask.config.get("jobqueue.slurm.processes", None) or 1, **options}
    exports = [
        f"export DASK_{name.upper().replace('.', '__')}={shlex.quote(repr(value))}"
        for name, value in WORKER_SETTINGS.items()
    ]
    added = {
        "job_script_prologue": exports,
        "worker_extra_args": ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    }
    for name, ours in added.items():
        theirs = options.get(name, dask.config.get(f"jobqueue.slurm.{name}", None) or [])
        if not isinstance(theirs, list):
            raise InputError(f'`{name}` must be a list, such as ["{theirs}"].')
        chosen[name] = [*ours, *theirs]
    return chosen


def worker_share(options: Mapping[str, Any]) -> tuple[int, int]:
    """The threads and the bytes of memory of each worker. Refuses options that dask-jobqueue would."""
    from dask_jobqueue.slurm import SLURMJob

    of_cluster = {"n_workers", "scheduler_options", "shared_temp_directory", "silence_logs", "log_directory"}
    try:
        job = SLURMJob(**{name: value for name, value in job_options(options).items() if name not in of_cluster})
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise InputError(" ".join(str(error).split()).split(", for example")[0] + ".") from error
    return job.worker_process_threads, job.worker_memory // job.worker_processes


@contextlib.contextmanager
def slurm(workers: int, options: Mapping[str, Any], keys: Path, dashboard: int | None = None) -> Iterator[Client]:
    """`keys` is a folder of this job's own that workers can read. It holds throwaway TLS keys while the job runs."""
    from dask_jobqueue.slurm import SLURMCluster, SLURMJob

    class Job(SLURMJob):  # type: ignore[misc]
        async def close(self) -> None:
            await super().close()
            self.status = Status.closed  # a closing cluster asserts this, and dask-jobqueue never sets it

    chosen = job_options(options)
    jobs = -(-workers // chosen["processes"])
    if not shutil.which("sbatch"):
        raise InputError("This machine has no sbatch. Run the job on the Slurm cluster, or here with --workers.")
    with contextlib.ExitStack() as exits:
        shutil.rmtree(keys, ignore_errors=True)  # a killed run's
        keys.mkdir(mode=0o700, parents=True)
        exits.callback(shutil.rmtree, keys, ignore_errors=True)
        theirs = chosen.get("scheduler_options", dask.config.get("jobqueue.slurm.scheduler-options", {}))
        chosen["scheduler_options"] = exits.enter_context(scheduler_options(dashboard)) | theirs
        chosen |= {"n_workers": 0, "job_cls": Job, "security": True, "shared_temp_directory": str(keys)}
        cluster = exits.enter_context(SLURMCluster(**{"silence_logs": logging.CRITICAL, **chosen}))
        exits.callback(_close_key_files, cluster)
        try:
            cluster.sync(_fill, cluster, jobs)
        except RuntimeError as error:
            refusal = " ".join(str(error).rpartition("stderr:")[2].split())
            raise FacescaleError(f"Slurm refused a worker's job: {refusal}. Check [cluster.slurm].") from error
        watching = asyncio.run_coroutine_threadsafe(_replace_lost(cluster, jobs), cluster.loop.asyncio_loop)
        exits.callback(watching.cancel)
        yield exits.enter_context(Client(cluster, set_as_default=False))


def _close_key_files(cluster: Any) -> None:
    """dask-jobqueue leaves them to the garbage collector, which would complain that their folder has gone."""
    for name in ("ca_file", "cert", "key"):
        with contextlib.suppress(AttributeError, OSError):
            getattr(cluster, f"_job_{name}").close()


async def _fill(cluster: Any, jobs: int) -> None:
    cluster.scale(jobs=jobs)
    await cluster


async def _replace_lost(cluster: Any, jobs: int) -> None:
    """Ask the queue, since `adapt` knows only of workers that had joined, and of those only one to a job."""
    while True:
        await asyncio.sleep(parse_timedelta(dask.config.get("facescale.slurm-poll", _QUEUE_POLL)))
        with contextlib.suppress(RuntimeError, subprocess.SubprocessError):  # a busy controller is asked again
            submitted = {name: job.job_id for name, job in cluster.workers.items()}
            alive = await asyncio.to_thread(_queued_jobs)
            lost = [name for name in cluster.worker_spec if submitted.get(name) not in alive]
            if lost:
                # New jobs first, so that they get new names: the scheduler may still know the old ones.
                cluster.scale(jobs=jobs + len(lost))
                await cluster.scale_down(lost)


def _queued_jobs() -> set[str]:
    command = ["squeue", "--me", "--all", "--noheader", "--format=%i"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout.split())
