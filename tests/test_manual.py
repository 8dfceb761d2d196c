"""Everything that the README, the docs, the docstrings and the notebook show is run."""

import doctest
import importlib
import inspect
import os
import pkgutil
import re
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image

import facescale as fs
import facescale.api
from facescale.sources.synthetic import synthetic_faces
from tests.support import write_folder

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^(<!-- not run: [^\n]+ -->\n)?```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
IMAGES, LABELS = synthetic_faces(range(100, 124), 5)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """`photos` are of 24 people. `probes` are other photos of 20 of them, and of 4 strangers."""
    folder, (images, labels) = tmp_path_factory.mktemp("manual"), synthetic_faces(range(28), 7)
    labels, (person, photo) = np.array(labels), np.divmod(np.arange(len(images)), 7)
    for name, rows in (("photos", (photo < 5) & (person < 24)), ("probes", (photo >= 5) & (person >= 4))):
        write_folder(folder / name, images[rows], labels[rows])
    fs.downscale(folder / "probes", 4, folder / "small")
    Image.fromarray(np.indices(images.shape[1:])[0] < 36).save(folder / "mask.png")
    return folder


@pytest.fixture
def here(inputs, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(shutil.copytree(inputs, tmp_path / "here"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.name)
def test_every_block_runs_or_says_why_not(here, page):
    names = {}
    for excuse, language, code in BLOCK.findall(page.read_text()):
        if not excuse and language == "sh":
            result = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert result.returncode == 0, code + result.stderr
        elif not excuse:
            exec(code, names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_every_public_function_has_an_example():
    plots = [f for name, f in inspect.getmembers(fs.plot) if name[0] != "_" and inspect.getmodule(f) is fs.plot]
    own = [f for f in (*(getattr(fs, name) for name in fs.__all__), *plots) if inspect.isfunction(f)]
    assert len(own) > 25
    assert [function.__name__ for function in own if ">>>" not in (function.__doc__ or "")] == []


def test_every_docstring_example_holds(here):
    fs.enroll("photos", "staff.zarr", model=fs.train(IMAGES, "faces.zarr", labels=LABELS, components=20))
    names = {"fs": fs, "np": np, "images": IMAGES, "labels": LABELS}
    for found in pkgutil.iter_modules(facescale.api.__path__):
        module = importlib.import_module(f"facescale.api.{found.name}")
        assert doctest.testmod(module, extraglobs=names).failed == 0


def test_the_notebook_runs(here):
    import nbclient
    import nbformat

    notebook = nbformat.read(ROOT / "docs" / "folder-to-cluster.ipynb", 4)
    nbclient.NotebookClient(notebook, timeout=600).execute()
    shown = [kind for cell in notebook.cells for output in cell.get("outputs", []) for kind in output.get("data", {})]
    assert shown.count("image/png") >= 3
    assert notebook.cells[-2].outputs[-1]["data"]["text/plain"] == "True"


def test_help_loads_no_heavy_library():
    line = [sys.executable, "-X", "importtime", "-m", "facescale", "--help"]
    rows = subprocess.check_output(line, stderr=subprocess.STDOUT, text=True).splitlines()
    assert not {row.split("|")[-1].strip() for row in rows} & {"dask", "xarray", "numba", "numpy"}
