"""The command that runs a job file."""

import datetime
import sys
from collections.abc import Iterator
from typing import Annotated

from cyclopts import Parameter

from facescale.cli.app import app, call
from facescale.cli.messages import Summary, count, grid, printable
from facescale.cli.reading import found
from facescale.cli.reports import fields
from facescale.cli.running import RUN, Run


@app.command(name="run", sort_key=22)
def run_job(
    job: Annotated[str, Parameter(name="JOB.toml")],
    /,
    *,
    dry_run: bool = False,
    only: list[str] | None = None,
    overwrite: bool = False,
    run: Run = RUN,
) -> None:
    """Run the steps of a job file, skipping those that are finished.

    Args:
        job: The job file. Its [cluster] says where to run, unless --workers or --scheduler is given.
        dry_run: Check the job, and show each step's size, tasks and memory. Nothing is written.
        only: Run only the step with this name or number. It can be given again.
        overwrite: Replace an output whose inputs or options have changed. Finished steps are still skipped.
    """

    def on_step(step: Summary) -> None:
        if not run.quiet:
            print(*map(printable, _performed(step)), sep="\n", file=sys.stderr, flush=True)

    call("run", locals(), result=_planned if dry_run else None)


def _title(step: Summary) -> str:
    return str(step["name"]) if step["name"] == step["run"] else f"{step['name']} ({step['run']})"


def _performed(step: Summary) -> Iterator[str]:
    if step["status"] == "skipped":
        yield f"Step {_title(step)}: skipped, since {step['path']} is finished."
        return
    yield from found(step)
    took = datetime.timedelta(seconds=round(step["seconds"]))
    yield f"Step {_title(step)}: done in {took}" + (f", {step['path']}." if step.get("path") else ".")
    if step["run"] in ("evaluate", "inspect"):  # their result is their summary
        yield from fields({key: step[key] for key in step if key not in ("name", "run", "status")}, "  ")


def _bytes(number: int | None) -> str:
    from dask.utils import format_bytes

    return "" if number is None else format_bytes(number)


def _planned(plan: Summary) -> Iterator[str]:
    threads, workers = count(plan["threads"], "thread"), count(plan["workers"] or 0, "worker")
    yield {
        "threads": f"On {threads} in this process.",
        "workers": f"On {workers} on this machine, with {threads} each.",
        "slurm": f"On {workers} from Slurm, with {threads} and {_bytes(plan['worker_memory'])} each.",
        "scheduler": "On the scheduler's workers. Memory is for a worker with one thread.",
    }[plan["cluster"]]
    rows = [["step", "", "faces", "size", "reads", "writes", "tasks", "memory per worker"]]
    for step in plan["steps"]:
        rows.append([_title(step), step["status"], *[""] * 6])
        if "faces" in step:
            sizes = map(_bytes, (step["read"], step["written"]))
            rows[-1][2:] = [f"{step['faces']:,}", grid(step), *sizes, f"{step['tasks']:,}", _bytes(step["memory"])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]).rstrip()
    for step in plan["steps"]:
        if step.get("memory", 0) > (plan["worker_memory"] or float("inf")):
            yield f"Step {_title(step)} may need more memory than a worker has. Raise `memory` in [cluster.slurm]."
    yield "Bytes and memory are estimates. Nothing was written."
