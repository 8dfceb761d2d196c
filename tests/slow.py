"""Importing this slows every write, so that a test can stop a small job midway. As a script, it is the command."""

import os
import time

from facescale.store.location import Location


def slowed(write):
    def slow(*arguments, **options):
        time.sleep(float(os.environ.get("SLOW_WRITE", 0.1)))
        write(*arguments, **options)

    return write if write.__name__ == "slow" else slow  # Dask imports a preload twice


Location.write = slowed(Location.write)

if __name__ == "__main__":
    from facescale.cli.main import main

    main()
