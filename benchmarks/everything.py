"""Every verb beside its peer: as a Python call, as a command, and as a command on two worker processes.

python -m benchmarks.everything FOLDER [--only REGEX] [--ways call command workers] [--runs N N] [--long S]

Options are the defaults, unless a row says otherwise. FOLDER keeps the inputs between runs, which take 25 GB.
It prints the table of docs/benchmarks.md.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
from pathlib import Path

import facescale as fs
from benchmarks import measuring, peers
from benchmarks.rows import check, rows

WAYS = ["call", "command", "workers"]


def installation(row, folder):
    """Where to run a command. A new copy of the package has bytecode, as pip leaves it, but nothing from Numba."""
    if row.variant not in ("first run", "read-only"):
        return {}
    copy = folder / row.variant
    if copy.exists() and row.variant == "first run":
        shutil.rmtree(copy)
    if not copy.exists():
        shutil.copytree(Path(fs.__file__).parent, copy / "facescale", ignore=shutil.ignore_patterns("*.nb*"))
    if row.variant == "first run":
        return {"cwd": copy}
    subprocess.run(["chmod", "-R", "a-w", copy], check=True)
    as_user = ["setpriv", "--bounding-set=-all"] * (os.geteuid() == 0)  # or else root would write there
    return {"cwd": copy, "prefix": ["env", f"XDG_CACHE_HOME={folder / 'cache'}", *as_user]}


def _as_dict(returned):
    return returned if isinstance(returned, dict) else {}


def jobs(row, way, out, summary):
    """Ours, which leaves what it returns in `summary`, and the peer's."""
    inputs, peer = row.inputs, row.peer or row.verb
    options = {name: inputs.made(value) if name in ("model", "mask") else value for name, value in row.options}
    given, theirs = ([inputs.made(name) for name in names] for names in (row.ours, row.theirs))
    ours = [out, inputs.first_label] if row.verb == "remove" else [*given, *[out] * bool(row.out)]
    theirs.append(out.with_stem("peer"))
    shared = options if row.verb in ("identify", "train") else {}
    if way == "call":
        return (
            measuring.call(lambda: summary.update(_as_dict(getattr(fs, row.verb)(*ours, **options, quiet=True)))),
            measuring.call(lambda: getattr(peers, peer)(*theirs, **shared)),
        )
    workers = {"workers": 2} if way == "workers" else {}
    flags = [part for name, value in (options | workers).items() for part in (f"--{name}", value) if part is not True]
    line = "-m", "facescale", row.verb.replace("_", "-"), *ours, *flags, "--quiet", "--json"
    named = (f"{name}={value}" for name, value in (shared | workers).items())
    return (
        measuring.command(
            *line, printed=lambda text: summary.update(json.loads(text)), **installation(row, inputs.folder)
        ),
        measuring.command("-m", "benchmarks.peers", peer, *theirs, *named),
    )


def measure(row, way, runs, long):
    if row.variant in ("first run", "read-only") and way != "command":
        return ""
    if way == "workers" and row.inputs.count < 1000:  # both sides would only wait for their workers to start
        return ""
    inputs, timings = row.inputs, []
    out, summary = inputs.folder / "outputs" / (row.out or "out"), {}
    warm = (way == "call" and inputs.count <= 10_000) or row.variant == "read-only"
    for _ in range(warm + runs):
        both = jobs(row, way, out, summary)
        shutil.rmtree(out.parent, ignore_errors=True)
        shutil.copytree(inputs.path("enrolled"), out) if row.verb == "remove" else out.parent.mkdir()
        os.sync()  # so that neither side waits for an earlier run's writes
        sources = (inputs.path(names[0]) for names in (row.ours, row.theirs))
        timings.append([job() for job in map(measuring.cached, sources, both, strict=True)])
        check(row, out, summary)
        if once := len(timings) == 1 < runs and sum(seconds for seconds, _ in timings[0]) > long:
            warm = False
            break
    own, peer = (statistics.median(pair[side][0] for pair in timings[warm:]) for side in (0, 1))
    peak = f", {max(pair[0][1] for pair in timings[warm:]) / 2**20:,.0f} MiB" if way == "command" else ""
    return f"{own:#.2g} s{peak}, **{peer / own:.1f}×**".replace(". s", " s").replace("*0.0×", "*<0.1×") + " †" * once


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--runs", type=int, nargs=2, default=[3, 1], metavar=("ON_THREADS", "ON_WORKERS"))
    parser.add_argument("--long", type=float, default=float("inf"), help="seconds beyond which one run must do")
    arguments = parser.parse_args()
    measuring.prepare()
    for row in rows(arguments.folder.resolve()):
        if re.search(arguments.only, str(row)):
            cells = [measure(row, way, arguments.runs[way == "workers"], arguments.long) for way in arguments.ways]
            print("|", " | ".join([str(row), *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
