"""Read the whole of something stored, and check every checksum."""

from facescale.errors import DamagedError
from facescale.runtime.graph import Graph
from facescale.runtime.runner import Runner
from facescale.sources.faces import Faces, Reader
from facescale.store.gallery import Snapshot
from facescale.store.location import Location
from facescale.store.record import Record
from facescale.store.segment import Segment
from facescale.store.tables import MATCHES, read_csv


def _read_part(reader: Reader) -> None:
    reader.read()


def verify_faces(faces: Faces, runner: Runner) -> None:
    graph = Graph(faces.layer)
    runner.compute(graph, [graph.add(_read_part, part.reader, work=part.count) for part in faces.parts], "Verifying")


def verify_gallery(gallery: Snapshot, runner: Runner) -> None:
    if model := gallery.model():
        model.loaded()
    graph = Graph()
    runner.compute(graph, [graph.add(Segment.verify, one, work=len(one)) for one in gallery.segments], "Verifying")


def check_members(location: Location, record: Record) -> None:
    if missing := set(record["members"]) - set(location.files()):
        raise DamagedError.at(location / min(missing), "it is missing")


def _read_table(file: Location) -> None:
    from pyarrow import ArrowException, BufferReader, parquet

    try:
        parquet.ParquetFile(BufferReader(file.read()), page_checksum_verification=True).read()
    except (ArrowException, OSError) as error:
        raise DamagedError.at(file, "it is not valid Parquet") from error


def verify_table(location: Location, record: Record, runner: Runner) -> None:
    graph = Graph()
    parts = [graph.add(_read_table, location / name, work=1) for name in record["members"]]
    runner.compute(graph, parts, "Verifying", "parts")


def count_rows(file: Location) -> int:
    return sum(len(batch) for batch in read_csv(file, MATCHES))
