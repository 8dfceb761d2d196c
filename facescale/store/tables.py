"""Tables that users open in other programs: a folder of Parquet parts, or one CSV file."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from facescale.store.location import Location
from facescale.store.output import Output
from facescale.store.record import RECORD_FILES, new_record

MATCHES = pa.schema(
    [
        ("probe", pa.string()),
        ("probe_label", pa.string()),
        ("probe_enrolled", pa.bool_()),
        ("rank", pa.int32()),
        ("label", pa.string()),
        ("match", pa.string()),
        ("distance", pa.float64()),
        ("threshold", pa.float64()),
        ("decision", pa.string()),
    ]
)
DECISIONS = ("match", "unknown", "not_a_face", "uncalibrated")

# A spreadsheet runs a cell that begins with one of these. An apostrophe in front keeps it text, and text
# that already has that form gets one more, so that reading can always take one away.
_FORMULA = r"('*\s*[=+\-@]|'*[\t\r])"


@dataclass(frozen=True)
class TableFormat:
    schema: Any
    csv: bool

    @property
    def header(self) -> bytes:
        return ",".join(self.schema.names).encode() + b"\n"

    def output(self, target: Location, kind: str, overwrite: bool) -> Output:
        return Output(target, kind, overwrite, self._has_header if self.csv else None)

    def _has_header(self, file: Location) -> bool:
        return bool(file.fs.cat_file(file.path, 0, len(self.header)) == self.header)

    def write_part(self, file: Location, table: Any) -> None:
        """Columns with few values may be dictionaries, which are written faster and read as plain text."""
        sink = pa.BufferOutputStream()
        if self.csv:
            import pyarrow.compute as pc
            from pyarrow import csv

            columns = [
                pc.replace_substring_regex(column, f"^{_FORMULA}", r"'\1") if column.type == pa.string() else column
                for column in table.cast(self.schema).columns
            ]
            csv.write_csv(pa.table(columns, self.schema.names), sink, csv.WriteOptions(include_header=False))
        else:
            from pyarrow import parquet

            coded = [field.name for field in table.schema if pa.types.is_dictionary(field.type)]
            options = {"store_schema": False, "write_statistics": False, "write_page_checksum": True}
            parquet.write_table(table, sink, use_dictionary=coded, compression="lz4", **options)
        file.write(memoryview(sink.getvalue()))

    def join(self, file: Location, parts: Sequence[Location]) -> None:
        """Make one CSV file of parts."""
        with file.writing() as joined:
            joined.write(self.header)
            for part in parts:
                with part.fs.open(part.path, "rb") as rows:
                    shutil.copyfileobj(rows, joined)

    def publish(self, output: Output, job: str, parts: Sequence[str], **fields: Any) -> None:
        """For CSV, the parts have been joined under the name `job`."""
        if self.csv:
            output.publish(job, {"": job}, {})
            return
        names = {f"part-{number:07}.parquet": part for number, part in enumerate(parts)}
        record = new_record(output.kind, job, **fields, members=list(names))
        output.publish(job, names, {RECORD_FILES[output.kind]: json.dumps(record, indent=1).encode()})
