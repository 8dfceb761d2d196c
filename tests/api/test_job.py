import os
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import facescale as fs
from tests.killing import kill_points
from tests.support import contents, write_folder

STEPS = """
[[step]]
run = "train"
faces = "photos/"
model = "out/model.zarr"
method = "bpim"
components = 6
restarts = 1

[[step]]
name = "staff"
run = "enroll"
faces = "staff"
gallery = "out/gallery.zarr"
model = "out/model.zarr"

[[step]]
run = "identify"
faces = "${DAY}.npy"
gallery = "out/gallery.zarr"
matches = "out/${DAY}.parquet"
top = 2
"""


@pytest.fixture
def file(job, tmp_path, monkeypatch):
    monkeypatch.setenv("DAY", "monday")
    write_folder(tmp_path / "photos", job.training[:15], job.training_labels[:15])
    write_folder(tmp_path / "staff", job.enrolled[:8], job.enrolled_labels[:8])
    np.save(tmp_path / "monday.npy", job.probes[:20])
    (tmp_path / "job.toml").write_text(STEPS)
    return tmp_path / "job.toml"


def statuses(file, **options):
    return " ".join(step["status"] for step in fs.run(file, **options)["steps"])


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_job_gives_what_its_commands_give_and_is_not_run_twice(file, tmp_path, cli):
    first = cli("run", file, "--json")
    assert [(step["name"], step["status"]) for step in first.json["steps"]] == [
        (name, "done") for name in ("1", "staff", "3")
    ]
    made = contents(tmp_path)
    assert cli("run", file, "--overwrite").err.count("skipped") == 3
    assert contents(tmp_path) == made
    model = fs.train(tmp_path / "photos", method="bpim", components=6, restarts=1)
    gallery = fs.enroll(tmp_path / "staff", tmp_path / "own.zarr", model=model)
    expected = pd.read_parquet(fs.identify(tmp_path / "monday.npy", gallery, tmp_path / "own", top=2))
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out/monday.parquet"), expected)


def test_a_step_whose_inputs_changed_is_never_taken_as_finished(file, job, tmp_path):
    fs.run(file)
    probes = tmp_path / "monday.npy"
    before = probes.stat()
    np.save(probes, job.probes[20:40])
    os.utime(probes, ns=(before.st_atime_ns, before.st_mtime_ns))
    made = contents(tmp_path)
    with pytest.raises(fs.ExistsError, match=r"step 3 \(identify\).*have changed.*--overwrite"):
        fs.run(file)
    assert contents(tmp_path) == made
    assert statuses(file, overwrite=True) == "skipped skipped done"
    edit(file, "top = 2", "top = 3")
    assert statuses(file, overwrite=True) == "skipped skipped done"
    Image.fromarray(job.enrolled[20]).save(next((tmp_path / "staff").iterdir()) / "new.png")
    assert statuses(file, overwrite=True) == "skipped done done"
    fs.enroll(job.enrolled[30:32], tmp_path / "out/gallery.zarr")
    assert statuses(file, overwrite=True) == "skipped skipped done"
    assert len(pd.read_parquet(tmp_path / "out/monday.parquet")) == 60


def test_a_lost_output_is_made_again(file, tmp_path):
    fs.run(file)
    shutil.rmtree(tmp_path / "out/model.zarr")
    assert statuses(file) == "done skipped skipped"
    shutil.rmtree(tmp_path / "out/gallery.zarr")
    assert statuses(file, overwrite=True) == "skipped done done"
    next((tmp_path / "out/monday.parquet").glob("part-*")).unlink()
    assert statuses(file, overwrite=True) == "skipped skipped done"


def test_anothers_output_is_refused_before_any_work_even_after_a_failed_run(file, job, tmp_path):
    with mock.patch("facescale.store.tables.TableFormat.write_part", side_effect=OSError), pytest.raises(OSError):  # noqa: PT011
        fs.run(file)
    shutil.rmtree(tmp_path / "out/model.zarr")
    fs.identify(job.stack, job.gallery, tmp_path / "out/monday.parquet")
    with pytest.raises(fs.ExistsError, match="not made by this step"):
        fs.run(file)
    assert not (tmp_path / "out/model.zarr").exists()


@pytest.mark.parametrize("name", ["matches", "matches.csv"])
def test_after_a_kill_at_any_moment_the_same_command_finishes_the_job(job, tmp_path, name):
    np.save(tmp_path / "probes.npy", job.probes[:20])
    file = tmp_path / "job.toml"
    file.write_text(f"step = [{{run='identify', faces='probes.npy', gallery='{job.gallery}', matches='out/{name}'}}]")
    read = pd.read_csv if "csv" in name else pd.read_parquet
    expected = read(fs.identify(tmp_path / "probes.npy", job.gallery, tmp_path / name))
    for killing in kill_points():
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        with killing:
            fs.run(file)
        fs.run(file)
        pd.testing.assert_frame_equal(read(tmp_path / "out" / name), expected)
        assert statuses(file) == "skipped"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("top = 2", "topp = 2", "step 3: `topp` is not a key of identify. Did you mean `top`?"),
        ("top = 2", "top = 0", "step 3: --top is 0"),
        ("top = 2", "top = true", "`top` is True. Give a whole number"),
        ("top = 2", 'top = "2"', "Give a whole number"),
        ("top = 2", "top = 2026-01-01", "Give a whole number"),
        ("top = 2", 'exclude-self = "no"', "Give true or false"),
        ("top = 2", 'label_pattern = "("', "pattern"),
        ("top = 2", "workers = 2", "under [cluster]"),
        ("top = 2", 'out = "other"', "the same key"),
        ("top = 2", 'name = "staff"', "this name too"),
        ("top = 2", "top = ", "line 22"),
        ("top = 2", "[clutser]", "Did you mean `cluster`?"),
        ("top = 2", "[cluster]\nworker = 2", "Did you mean `workers`?"),
        ("top = 2", "[cluster]\nworkers = 0", "--workers is 0"),
        ("top = 2", '[cluster]\nworkers = 1\nscheduler = "scheduler.json"', "Keep one"),
        ("restarts = 1", 'size = "74 by 90"', "74 by 90"),
        ('"bpim"', '"bpin"', "Use one of"),
        ('"identify"', '"identfy"', "Did you mean `identify`?"),
        ('run = "identify"', "", "no `run`"),
        ('matches = "out/${DAY}.parquet"', "", "lacks `matches`"),
        ("${DAY}.npy", "${WEEK}.npy", "WEEK is not set"),
        ("${DAY}.npy", "tuesday.npy", "tuesday.npy does not exist"),
        ("${DAY}.npy", "C:\\Users\\faces", "single quotes"),
        ("${DAY}.npy", "out/model.zarr", "writes as `model`"),
        ("out/${DAY}.parquet", "out/model.zarr", "Give each step its own output"),
        ("out/${DAY}.parquet", "out", "also an input"),
        ("[[step]]", "[[steps]]", "Did you mean `step`?"),
    ],
)
def test_the_whole_file_is_checked_before_any_work(file, tmp_path, cli, old, new, message):
    edit(file, old, new)
    result = cli("run", file)
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert message in result.err
    assert "job.toml" in result.err
    assert not (tmp_path / "out").exists()


def test_a_file_saved_on_windows_and_numbers_from_the_environment_are_read(file, tmp_path, monkeypatch):
    monkeypatch.setenv("TOP", "3")
    text = STEPS.replace("top = 2", 'top = "${TOP}"').replace("out/${DAY}", "out/$${DAY}")
    file.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    fs.run(file)
    assert len(pd.read_parquet(tmp_path / "out/${DAY}.parquet")) == 60


def test_only_the_named_steps_run(file):
    with pytest.raises(fs.MissingError, match=r"model\.zarr"):
        fs.run(file, only="staff")
    with pytest.raises(fs.InputError, match="Did you mean `staff`"):
        fs.run(file, only="staf")
    assert statuses(file, only=["staff", "1"]) == "done done"


def test_a_dry_run_writes_nothing_and_foresees_the_sizes(file, tmp_path, cli):
    before = contents(tmp_path)
    plan = cli("run", file, "--dry-run", "--json").json["steps"]
    assert "memory per worker" in cli("run", file, "--dry-run").out
    assert contents(tmp_path) == before
    assert [(step["faces"], step["size"], step["read"]) for step in plan] == [
        (faces, [21, 24], faces * 21 * 24) for faces in (15, 8, 20)
    ]
    fs.run(file)
    assert plan[2]["tasks"] == len(list(tmp_path.glob("out/monday.parquet/part-*")))
    assert {step["status"] for step in fs.run(file, dry_run=True)["steps"]} == {"skip"}


def test_all_steps_share_one_cluster(file, scheduler, tmp_path):
    from facescale.runtime import cluster

    file.write_text(f"cluster.scheduler = '{os.path.relpath(scheduler, tmp_path)}'\n{STEPS}")
    with mock.patch.object(cluster, "join", wraps=cluster.join) as join:
        assert statuses(file) == "done done done"
    assert join.call_count == 1


def test_every_argument_and_option_of_a_command_is_a_key_of_its_step():
    from facescale.api.steps import keys_of
    from facescale.cli.main import app

    for verb in {name for name in app if not name.startswith("-")} - {"demo", "run"}:
        keys = keys_of(verb, getattr(fs, verb.replace("-", "_")))
        spellings = {*keys, *(key.parameter for key in keys.values())}
        for argument in app[verb].assemble_argument_collection():
            name = argument.name.strip("-.").lower().replace("-", "_")
            assert name in {*spellings, "*", "workers", "scheduler", "dashboard", "json", "quiet", "debug"}, verb


def test_help_loads_no_heavy_library():
    code = "import sys; from facescale.cli.main import run; run(['run', '--help']); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "facescale.cli.jobs" in loaded
    assert not {"dask", "xarray", "numba", "numpy"} & set(loaded)


def test_a_changed_image_that_a_manifest_or_a_pattern_names_is_a_changed_input(file, job, tmp_path):
    images = sorted((tmp_path / "staff").rglob("*.png"))
    (tmp_path / "staff.csv").write_text("path,label\n" + "".join(f"{p.relative_to(tmp_path)},x\n" for p in images))
    sources = enumerate(["staff.csv", "staff/*/*.png"])
    file.write_text("".join(f"[[step]]\nrun='ingest'\nfaces='{faces}'\nstack='{n}.zarr'\n" for n, faces in sources))
    assert (statuses(file), statuses(file)) == ("done done", "skipped skipped")
    Image.fromarray(job.probes[0]).save(images[3])
    assert statuses(file, overwrite=True) == "done done"


def test_a_second_output_of_a_step_counts_too(file, job, tmp_path):
    fs.train_prior(job.training, tmp_path / "prior", method="paper")
    np.save(tmp_path / "small.npy", job.probes[:4, ::3, ::3])
    file.write_text("step = [{run='upscale', faces='small.npy', prior='prior', out='big.zarr', uncertainty='spread'}]")
    assert (statuses(file), statuses(file)) == ("done", "skipped")
    shutil.rmtree(tmp_path / "spread")
    assert statuses(file, overwrite=True) == "done"
    assert (tmp_path / "spread").exists()
    edit(file, "out=", "measurement='bicubc', out=")
    with pytest.raises(fs.InputError, match="bicubic"):
        fs.run(file, dry_run=True)


def test_removal_is_kept_when_a_job_runs_again_and_a_misspelt_label_never_passes(file, job, tmp_path):
    gone, gallery = str(job.enrolled_labels[0]), tmp_path / "out/gallery.zarr"
    removal = f"[[step]]\nrun='remove'\ngallery='out/gallery.zarr'\nlabel=['{gone}x']\n"
    edit(file, '[[step]]\nrun = "identify"', f'{removal}[[step]]\nrun = "identify"')
    for _ in range(2):
        with pytest.raises(fs.InputError, match=f"{gone}x"):
            fs.run(file)
    edit(file, f"{gone}x", gone)
    assert (statuses(file), statuses(file)) == ("skipped skipped done done", "skipped skipped skipped skipped")
    Image.fromarray(job.enrolled[20]).save(tmp_path / "staff" / gone / "new.png")
    assert statuses(file, overwrite=True).startswith("skipped done done")
    assert gone not in fs.load(gallery).labels
    other = fs.load(gallery).labels[0]
    fs.remove(gallery, other)
    assert statuses(file, overwrite=True) == "skipped skipped skipped done"
    assert other not in fs.load(gallery).labels


def test_embeddings_and_the_other_commands_are_steps_too(job, tmp_path, cli):
    vectors = np.random.default_rng(0).normal(size=(40, 8))
    table = pd.DataFrame({"id": list(map(str, range(40))), "label": list("abcd") * 10, "vector": list(vectors)})
    table.to_parquet(tmp_path / "known.parquet")
    (file := tmp_path / "job.toml").write_text(f"""step = [
        {{run="enroll", faces="known.parquet", gallery="gallery"}},
        {{run="identify", faces="kno*.parquet", gallery="gallery", matches="matches", exclude-self=true}},
        {{run="duplicates", gallery="gallery", pairs="pairs.csv", threshold=0.5}},
        {{run="reconstruct", faces="{job.stack}", model="{job.model}", out="again.zarr"}},
        {{run="evaluate", matches="matches"}},
        {{run="inspect", path="gallery", verify=true}},
    ]""")
    assert cli("run", file, "--dry-run").status == cli("run", file).status == 0
    assert statuses(file) == "skipped skipped skipped skipped done done"
    table.assign(vector=list(-vectors)).to_parquet(tmp_path / "known.parquet")
    with pytest.raises(fs.ExistsError, match="have changed"):
        fs.run(file, only="2")
