"""The table, beside an output, of the faces that `--skip-bad` left out."""

from collections.abc import Sequence

import pyarrow as pa

from facescale.errors import ExistsError
from facescale.store.location import Location
from facescale.store.tables import TableFormat, read_csv

SKIPPED = TableFormat(pa.schema([(name, pa.string()) for name in ("source", "id", "cause")]), csv=True)


def skipped_table(out: Location) -> Location:
    file = Location(out.fs, f"{out.path}.skipped.csv")
    if file.exists() and (file.is_folder() or not SKIPPED.has_header(file)):
        raise ExistsError(f"{file} exists, and is not a table of skipped faces. Move it away.")
    return file


def record_skipped(file: Location, source: str, rows: Sequence[tuple[str, str]]) -> None:
    """Replace this source's rows of ids and causes. Those of others stay, since a gallery has many sources."""
    earlier = [row for batch in read_csv(file, SKIPPED.schema) for row in batch.to_pylist()] if file.exists() else []
    kept = [row for row in earlier if row["source"] != source]
    kept += [{"source": source, "id": name, "cause": cause} for name, cause in rows]
    if not kept:
        file.delete()
        return
    SKIPPED.write_part(file, pa.Table.from_pylist(kept, SKIPPED.schema))
    file.write(SKIPPED.header + file.read())
