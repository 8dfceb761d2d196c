"""Progress with a rate and the time left: a bar in a terminal or notebook, and lines in a log."""

import contextlib
import datetime
import sys
import time
from collections.abc import Callable, Iterator

_FIRST_LINE, _LONGEST_GAP = 2.0, 60.0  # seconds; the gap between a log's lines doubles


def status(done: int, total: int, unit: str, seconds: float) -> str:
    text = f"{done:,} of {total:,} {unit}"
    if not done:
        return text
    rate = done / max(seconds, 1e-6)
    left = datetime.timedelta(seconds=round((total - done) / rate))
    return f"{text}, {rate:,.{0 if rate >= 10 else 2}f}/s, {left} left"


@contextlib.contextmanager
def progress(title: str, total: int, unit: str, quiet: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that is told of each piece of finished work."""
    if quiet or not total:
        yield lambda work: None
        return
    start, done = time.monotonic(), 0
    with _bar(title, total) if sys.stderr.isatty() or "ipykernel" in sys.modules else _log(title, total) as show:

        def advance(work: int) -> None:
            nonlocal done
            done += work
            seconds = time.monotonic() - start
            show(done, seconds, status(done, total, unit, seconds))

        advance(0)
        yield advance


@contextlib.contextmanager
def _log(title: str, total: int) -> Iterator[Callable[[int, float, str], None]]:
    due = _FIRST_LINE

    def show(done: int, seconds: float, text: str) -> None:
        nonlocal due
        if seconds >= due or (done == total and due > _FIRST_LINE):
            print(f"{title}: {text}", file=sys.stderr, flush=True)
            due = seconds + min(seconds, _LONGEST_GAP)

    yield show


@contextlib.contextmanager
def _bar(title: str, total: int) -> Iterator[Callable[[int, float, str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    # A notebook redraws a line after a carriage return, and needs no widget for it.
    console = Console(stderr=True, force_jupyter=False, force_terminal=True)
    columns = "{task.description}", BarColumn(24), "{task.fields[status]}"
    with Progress(*columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4) as bar:
        task = bar.add_task(title, total=total, status="")
        yield lambda done, seconds, text: bar.update(task, completed=done, status=text)
