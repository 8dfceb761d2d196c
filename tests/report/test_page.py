import base64
import io
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from PIL import Image

import facescale as fs

HOSTILE = '<script>alert("&")</script><img src=x>'


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data + "\n"

    def images(self):
        sources = [attributes["src"] for tag, attributes in self.tags if tag == "img"]
        return [np.asarray(Image.open(io.BytesIO(base64.b64decode(source.split(",")[1])))) for source in sources]


@pytest.fixture
def matches(job, tmp_path):
    """Probes and enrolled faces both have row numbers as ids, so only their source tells them apart."""
    fs.ingest(job.enrolled, tmp_path / "enrolled.zarr", labels=np.char.add(HOSTILE, job.enrolled_labels))
    fs.ingest(job.probes, tmp_path / "probes.zarr", labels=np.char.add(HOSTILE, job.probe_labels))
    gallery = fs.enroll(tmp_path / "enrolled.zarr", tmp_path / "gallery", model=job.model)
    return fs.identify(tmp_path / "probes.zarr", gallery, tmp_path / "matches", top=3)["path"]


def test_without_faces_a_report_has_scores_and_charts_and_no_face_or_name(matches, tmp_path):
    scores = fs.evaluate(matches, report=tmp_path / "report.html")
    text = (tmp_path / "report.html").read_text()
    page = Page(text)
    assert f"{scores['rank1']['rate']:.1%}" in page.text
    assert f"{scores['threshold']:.4g}" in page.text
    assert [tag for tag, _ in page.tags].count("svg") == 3
    assert not re.search("<img|synthetic-|https?:", text)


def test_the_worst_cases_show_the_right_faces_and_labels_stay_text(job, matches, tmp_path, cli):
    faces = ["--faces", tmp_path / "enrolled.zarr", "--faces", tmp_path / "probes.zarr"]
    assert cli("evaluate", matches, "--report", tmp_path / "report.html", *faces).status == 0
    page = Page((tmp_path / "report.html").read_text())
    assert HOSTILE in page.text
    assert "script" not in dict(page.tags)
    rows = [row for rows in fs.evaluate(matches).tally.worst.values() for row in rows]
    expected = [face for row in rows for face in (job.probes[int(row["probe"])], job.enrolled[int(row["match"])])]
    assert len(rows) > 12
    assert np.array_equal(page.images(), [Image.fromarray(face).resize((112, 128), Image.LANCZOS) for face in expected])


def test_only_a_report_is_replaced_and_only_on_request(matches, tmp_path):
    (tmp_path / "mine.html").write_text("<!doctype html>")
    fs.evaluate(matches, report=tmp_path / "report.html")
    fs.evaluate(matches, report=tmp_path / "report.html", overwrite=True)
    for name, overwrite in (("report.html", False), ("mine.html", True)):
        with pytest.raises(fs.ExistsError):
            fs.evaluate(matches, report=tmp_path / name, overwrite=overwrite)


def test_each_noun_shows_itself_in_a_notebook(job, matches, tmp_path):
    gallery = fs.enroll(np.eye(3), tmp_path / "axes", embedder=HOSTILE)
    shown = {
        "pixels read": fs.load(job.model),
        HOSTILE: gallery,
        "patches": fs.train_prior(job.training, method="paper"),
        "Rank 1": fs.evaluate(matches),
    }
    for words, noun in shown.items():
        assert words in Page(noun._repr_html_()).text
