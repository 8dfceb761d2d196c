"""Stop a job at each of its changes to storage in turn, as a kill would."""

import contextlib
import itertools
import os
from unittest import mock

from facescale.store.location import Location


class Killed(BaseException):
    pass


def kill_points():
    """Yield contexts, each of which lets one more change happen and fails all later ones, clean-up included."""
    for allowed in itertools.count():
        changes = itertools.count()
        yield _killing(changes, allowed)
        if next(changes) <= allowed:
            assert allowed > 3
            return


@contextlib.contextmanager
def _killing(changes, allowed):
    def mortal(method):
        def change(*arguments, **options):
            if next(changes) >= allowed:
                raise Killed
            return method(*arguments, **options)

        return change

    methods = {name: mortal(getattr(Location, name)) for name in ("write", "delete")}
    with (
        mock.patch.multiple(Location, **methods),
        mock.patch("os.replace", mortal(os.replace)),
        contextlib.suppress(Killed),
    ):
        yield
