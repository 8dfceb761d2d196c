"""What a function returns when it has written something."""

from typing import Any


class Written(dict[str, Any]):
    """A summary of an output, which also serves as its path: `pandas.read_parquet(written)`."""

    def __fspath__(self) -> str:
        return str(self["path"])
