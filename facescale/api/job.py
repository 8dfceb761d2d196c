"""Run a job file."""

import contextlib
import dataclasses
import functools
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, Unpack

from facescale.api.jobfile import Job, check_paths, read_job
from facescale.api.receipts import Receipt, State
from facescale.api.running import RunOptions, running
from facescale.api.steps import Step, unknown
from facescale.errors import ExistsError
from facescale.runtime.runner import Cluster
from facescale.store.location import Where
from facescale.store.record import Record


def run(
    job: Where,
    *,
    dry_run: bool = False,
    only: Sequence[str] | str | None = None,
    overwrite: bool = False,
    on_step: Callable[[Record], None] | None = None,
    **options: Unpack[RunOptions],
) -> Record:
    """Check a whole job file, then run its steps in order on one cluster, skipping those that are finished.

    An output whose inputs or options have changed is made again with `overwrite`, and refused without it.
    `only` names the steps to run. `dry_run` writes nothing, and estimates each step's size, tasks and memory.
    `workers` or `scheduler` takes the place of the file's `[cluster]`. `on_step` is given each step's summary.

    >>> import pathlib
    >>> _ = pathlib.Path("one.toml").write_text('step = [{run = "ingest", faces = "photos", stack = "one.zarr"}]')
    >>> [fs.run("one.toml", quiet=True)["steps"][0]["status"] for _ in range(2)]
    ['done', 'skipped']
    """
    found = read_job(job, functools.partial(getattr, sys.modules["facescale"]))
    if options.get("workers") is None and options.get("scheduler") is None:
        own = {"workers": found.cluster.workers, "scheduler": found.cluster.scheduler}
        given = running(
            {**options, **own, "dashboard": options.get("dashboard") or found.cluster.dashboard}, RunOptions
        )
        cluster = dataclasses.replace(given.cluster, slurm=found.cluster.slurm)
    else:
        cluster = running(options, RunOptions).cluster
    steps = _chosen(found, [only] if isinstance(only, str) else only)
    check_paths(found, steps)
    states = _forecast(found, steps, overwrite)
    if dry_run:
        from facescale.api.planning import plan

        return {"kind": "plan", "path": str(found.file), **plan(found, cluster, steps, states)}
    summaries: list[Record] = []
    with contextlib.closing(cluster):
        for step, state in zip(steps, states, strict=True):
            start = time.monotonic()
            with found.at(step):
                summary = _perform(found, step, state, overwrite, cluster, options.get("quiet", False))
            seconds = round(time.monotonic() - start, 3)
            summaries.append({**summary, "name": step.name, "run": step.verb, "seconds": seconds})
            if on_step:
                on_step(summaries[-1])
    return {"kind": "job", "path": str(found.file), "steps": summaries}


def _chosen(job: Job, only: Sequence[str] | None) -> list[Step]:
    names = [step.name for step in job.steps]
    if strangers := set(only or ()) - set(names):
        raise unknown(f"a step of {job.file}", min(strangers), names)
    return [step for step in job.steps if not only or step.name in only]


def _receipt(job: Job, step: Step) -> Receipt | None:
    return Receipt(step, step.target, job.steps[: job.steps.index(step)]) if step.target else None


def _forecast(job: Job, steps: Sequence[Step], overwrite: bool) -> list[State | None]:
    """Each step's state, or None where that depends on an earlier step. Refuses now what would be refused later."""
    states: list[State | None] = []
    for step in steps:
        pending = [
            made for s, state in zip(steps, states, strict=False) if state != State.FINISHED for made in s.outputs
        ]
        receipt = _receipt(job, step)
        with job.at(step):
            if receipt is None:
                states.append(State.NEW)
            elif any(step.uses(target) for target in pending):
                if receipt.is_anothers:
                    _check_replaceable(receipt, overwrite)
                states.append(None)
            else:
                states.append(receipt.state())
                if states[-1] is State.STALE:
                    _check_replaceable(receipt, overwrite)
    return states


def _check_replaceable(receipt: Receipt, overwrite: bool) -> None:
    if overwrite or receipt.step.values.get("overwrite"):
        return
    cause = "was not made by this step" if receipt.is_anothers else "its inputs or options have changed since"
    raise ExistsError(f"{receipt.target} exists, and {cause}. Use --overwrite to replace it, or write to another path.")


def _perform(job: Job, step: Step, state: State | None, overwrite: bool, cluster: Cluster, quiet: bool) -> Record:
    settings: Record = {"scheduler": cluster, "quiet": quiet}
    receipt = _receipt(job, step)
    if receipt is None:
        return _summary(step(**settings))
    state = state if state is State.FINISHED else receipt.state()
    if state is State.FINISHED:
        return {"path": str(receipt.target), "status": "skipped"}
    if state is State.STALE:
        _check_replaceable(receipt, overwrite)
    if overwrite or state is State.STOPPED:
        settings["overwrite"] = True
    if step.changes_gallery and receipt.was_begun:  # those whom it has removed before are gone
        settings["missing_ok"] = True
    with receipt.kept():
        result = step(**settings)
    return _summary(result)


def _summary(result: Any) -> Record:
    return {**(result if isinstance(result, dict) else result.summary()), "status": "done"}
