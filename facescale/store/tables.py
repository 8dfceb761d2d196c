"""Tables that users open in other programs: a folder of Parquet parts, or one CSV file."""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from facescale.errors import InputError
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
PAIRS = pa.schema(
    [*((name, pa.string()) for name in ("label_a", "label_b", "id_a", "id_b")), MATCHES.field("distance")]
)
_OPTIONAL = ("probe_label", "threshold")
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
        return Output(target, kind, overwrite, self.has_header if self.csv else None)

    def has_header(self, file: Location) -> bool:
        with file.open() as stream:
            return stream.read(len(self.header)) == self.header

    def write_part(self, file: Location, table: Any) -> None:
        """Columns with few values may be dictionaries, which are written faster and read as plain text."""
        sink = pa.BufferOutputStream()
        if self.csv:
            from pyarrow import csv

            text = _with_text_replaced(table.cast(self.schema), f"^{_FORMULA}", r"'\1")
            csv.write_csv(text, sink, csv.WriteOptions(include_header=False))
        else:
            from pyarrow import parquet

            # Where values repeat, dictionaries save as much as compression would, in a fraction of its time.
            coded = [name for name in table.column_names if name not in ("probe", "distance")]
            options = {"store_schema": False, "write_statistics": False, "write_page_checksum": True}
            # A column that is declared free of nulls is written without a flag for each row.
            fields = [field.with_nullable(field.name in _OPTIONAL) for field in table.schema]
            table = pa.Table.from_arrays(table.columns, schema=pa.schema(fields))
            parquet.write_table(table, sink, use_dictionary=coded, compression={"probe": "snappy"}, **options)
        file.write(memoryview(sink.getvalue()))

    def join(self, stage: Location, job: str, parts: Sequence[str]) -> None:
        """Make one CSV file of staged parts."""
        with (stage / job).writing() as joined:
            joined.write(self.header)
            for part in parts:
                with (stage / part).open() as rows:
                    shutil.copyfileobj(rows, joined, 1 << 24)

    def write_whole(self, output: Output, job: str, table: Any, **fields: Any) -> None:
        """Publish a table that is in memory."""
        with output.staging():
            self.write_part(output.stage / f"{job}.part", table)
            if self.csv:
                self.join(output.stage, job, [f"{job}.part"])
            self.publish(output, job, [f"{job}.part"], **fields)

    def publish(self, output: Output, job: str, parts: Sequence[str], **fields: Any) -> None:
        """For CSV, the parts have been joined under the name `job`."""
        if self.csv:
            output.publish(job, {"": job}, {})
            return
        names = {f"part-{number:07}.parquet": part for number, part in enumerate(parts)}
        record = new_record(output.kind, job, **fields, members=list(names))
        output.publish(job, names, {RECORD_FILES[output.kind]: json.dumps(record, indent=1).encode()})


def read_csv(file: Location, schema: Any) -> Iterator[Any]:
    """Stream back a CSV file that `TableFormat` wrote."""
    from pyarrow import csv

    converting = csv.ConvertOptions(
        column_types=schema, include_columns=schema.names, null_values=[""], strings_can_be_null=True
    )
    try:
        with file.open() as stream:
            for batch in csv.open_csv(
                stream, parse_options=csv.ParseOptions(newlines_in_values=True), convert_options=converting
            ):
                yield _with_text_replaced(pa.Table.from_batches([batch]), f"^'{_FORMULA}", r"\1")
    except (pa.ArrowInvalid, KeyError) as error:
        raise InputError(f"Cannot read {file} as a table that facescale wrote: {error}") from error


def _with_text_replaced(table: Any, pattern: str, replacement: str) -> Any:
    import pyarrow.compute as pc

    columns = [
        pc.replace_substring_regex(c, pattern, replacement) if c.type == pa.string() else c for c in table.columns
    ]
    return pa.table(columns, table.column_names)
