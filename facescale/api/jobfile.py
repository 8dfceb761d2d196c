"""Read a job file, and check all of it."""

import contextlib
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from facescale.api.checking import whole
from facescale.api.running import LAST_PORT, MOST_WORKERS
from facescale.api.steps import WRITES, Functions, Step, Variable, absolute, read_step, typed, unknown
from facescale.errors import FacescaleError, InputError, MissingError
from facescale.runtime.runner import Cluster
from facescale.store.checks import fingerprint
from facescale.store.location import Location, Where
from facescale.store.output import check_apart
from facescale.store.record import check_present, open_record

_LARGEST = 1 << 24  # bytes
_VARIABLE = re.compile(r"\$(\$?)\{([^}]*)\}")
_CLUSTER = {"workers": int, "scheduler": str, "dashboard": int, "slurm": dict}
_STORED = ("model", "gallery", "prior")  # keys that name a stored thing of that kind


@dataclass(frozen=True)
class Job:
    file: Location
    cluster: Cluster
    steps: Sequence[Step]

    def at(self, step: Step) -> contextlib.AbstractContextManager[None]:
        return _at(f"{self.file}, step {step}")


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    """Begin the message of any error with where it arose."""
    try:
        yield
    except FacescaleError as error:
        raise type(error)(f"{place}: {error}").with_traceback(error.__traceback__) from error.__cause__


def read_job(path: Where, functions: Functions) -> Job:
    file = Location.of(path)
    # Kubernetes mounts a file as a link, so paths start from where the link is.
    folder = Location.of(Path(path).parent).url if file.local and "://" not in os.fspath(path) else file.parent.url
    document = _document(file)
    with _at(str(file)):
        if strangers := set(document) - {"cluster", "step"}:
            raise unknown("a table of a job file", min(strangers), ["cluster", "step"])
        tables = document.get("step")
        if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise InputError("It has no list of steps. Begin each with [[step]], in double brackets.")
    steps: list[Step] = []
    for number, table in enumerate(tables, 1):
        with _at(f"{file}, step {table.get('name', number)}"):
            table = _expanded(table)
            name = typed("name", table.pop("name", str(number)), [str])
            if name in (step.name for step in steps):
                raise InputError("An earlier step has this name too. Give each its own.")
            steps.append(read_step(table, name, folder, functions))
            steps[-1].rehearse()
    with _at(f"{file}, [cluster]"):
        cluster = _cluster(_expanded(document.get("cluster", {})), folder, steps)
    return Job(file, cluster, steps)


def _document(file: Location) -> dict[str, Any]:
    info = file.info()
    if info is None:
        raise MissingError(f"{file} does not exist. Check the path.")
    if file.is_folder() or info["size"] > _LARGEST:
        raise InputError(f"{file} is not a job file, which is TOML text of at most {_LARGEST >> 20} MB.")
    try:
        return tomllib.loads(file.read().decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{file} is not UTF-8 text. Save the job file as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        hint = "Put a path with backslashes in 'single quotes'." if re.search(r"\\|hex", str(error)) else "Mend it."
        raise InputError(f"{file} is not valid TOML: {error}. {hint}") from None


def _expanded(value: Any) -> Any:
    """With each `${NAME}` replaced from the environment. `$${NAME}` is left as `${NAME}`."""

    def variable(found: re.Match[str]) -> str:
        if not found[1] and not os.environ.get(found[2]):
            raise InputError(f"The environment variable {found[2]} is not set, or is empty. Set it.")
        return found[0][1:] if found[1] else os.environ[found[2]]

    if isinstance(value, dict):
        return {key: _expanded(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_expanded, value))
    return Variable(_VARIABLE.sub(variable, value)) if isinstance(value, str) and "${" in value else value


def _cluster(table: Any, folder: str, steps: Sequence[Step]) -> Cluster:
    if not isinstance(table, dict) or not isinstance(table.get("slurm", {}), dict):
        raise InputError("Write it as a table, under [cluster] or [cluster.slurm] in single brackets.")
    if strangers := set(table) - set(_CLUSTER):
        raise unknown("a key of [cluster]", min(strangers), list(_CLUSTER))
    values = {key: typed(key, value, [_CLUSTER[key]]) for key, value in table.items() if key != "slurm"}
    scheduler, slurm = values.get("scheduler"), None
    if scheduler is not None:
        from facescale.runtime.cluster import is_file

        if "workers" in values or "slurm" in table:
            raise InputError("`scheduler` joins a cluster, and `workers` or [cluster.slurm] starts one. Keep one.")
        scheduler = absolute(scheduler, folder) if is_file(scheduler) else scheduler
    if "slurm" in table:
        slurm = _slurm(table["slurm"], folder, steps)
        values.setdefault("workers", slurm[0].pop("n_workers", 1))
    workers = whole("workers", values.get("workers"), 1, MOST_WORKERS)
    dashboard = whole("dashboard", values.get("dashboard"), 1, LAST_PORT)
    return Cluster(workers, scheduler, dashboard, slurm)


def _slurm(table: dict[str, Any], folder: str, steps: Sequence[Step]) -> tuple[dict[str, Any], Path]:
    """dask-jobqueue's options, and a folder for the TLS keys that no other job has."""
    from facescale.runtime import slurm

    options, known = {key.replace("-", "_"): value for key, value in table.items()}, slurm.option_names()
    if strangers := set(options) - set(known):
        raise unknown("an option of [cluster.slurm]", min(strangers), known)
    here = str(Path.cwd()) if "://" in folder else folder
    for key in {"n_workers", "cores", "processes", "job_cpu"} & set(options):
        options[key] = typed(key, options[key], [int])
    if "log_directory" in options:
        options["log_directory"] = Location.of(absolute(options["log_directory"], here)).path
    slurm.worker_share(options)
    shared = Location.of(absolute(options.pop("shared_temp_directory", "."), here)).path
    return options, Path(shared, f".facescale-keys-{fingerprint([step.values for step in steps])}")


def check_paths(job: Job, steps: Sequence[Step]) -> None:
    """Every input exists or comes from an earlier step, and no two steps write one output."""
    for number, step in enumerate(steps):
        with job.at(step):
            written = [(made, earlier) for earlier in steps[:number] for made in earlier.outputs]
            inputs = [(key, Location.of(path)) for key, path in step.inputs()]
            for key, source in [*inputs, *(("gallery", own) for own in step.outputs if step.verb == "remove")]:
                maker = next((earlier for made, earlier in written if made.holds(source)), None)
                if maker is None:
                    _check_exists(key, source)
                elif WRITES[maker.verb] != key if key in _STORED else key == "faces" and WRITES[maker.verb] in _STORED:
                    raise InputError(f"`{key}` is {source}, which step {maker} writes as `{WRITES[maker.verb]}`.")
            for target in step.outputs:
                check_apart(target, [source for _, source in inputs])
                for made, earlier in written:
                    both_gallery = step.changes_gallery and earlier.changes_gallery and made.url == target.url
                    if (made.holds(target) or target.holds(made)) and not both_gallery:
                        raise InputError(f"Step {earlier} writes {made} too. Give each step its own output.")


def _check_exists(key: str, source: Location) -> None:
    if key in _STORED:
        open_record(source, key)
    elif not source.exists() and not source.matching():
        check_present(source)
