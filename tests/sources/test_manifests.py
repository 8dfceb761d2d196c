import shutil
import unicodedata

import pandas as pd
import pytest

import facescale as fs
from facescale.store.location import Location
from tests.sources.support import held
from tests.support import contents

LABELS = ["007", "NA", "Zoë"]
CLEAN = "path,label\n007/1.png,007\nNA/1.png,NA\nZoë/1.png,Zoë\n"
BARE = CLEAN.partition("\n")[2]
FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "excel": "\ufeff" + CLEAN.replace(",", ";").replace("\n", "\r\n"),
    "old macos": CLEAN.replace("\n", "\r"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "letter case": " File Path ,LABEL\n" + BARE,
    "empty rows": "\n,\n" + CLEAN.replace("\n", "\n,\n\n"),
    "empty columns": "," + CLEAN.replace("\n", ",,\n,"),
    "title": "Staff photos, by person\nImage\n\n" + CLEAN,
    "header twice": CLEAN.replace("NA/", "path,label\nNA/"),
    "comments": "# made by hand\n" + CLEAN + "# the end\n",
    "spaces": CLEAN.replace(",", " , "),
    "quotes": '"' + CLEAN.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "windows": CLEAN.replace("/", "\\").replace("\nN", "\n.\\N"),
    "decomposed": unicodedata.normalize("NFD", CLEAN),
    "pandas index": ",label,path\n0,007,007/1.png\n1,NA,NA/1.png\n2,Zoë,Zoë/1.png",
    "opencv": BARE.replace(",", ";").replace("/", "\\"),
    "opencv with a title": "Our faces\n" + BARE.replace(",", ";"),
    "caffe": BARE.replace(",", " "),
}


@pytest.fixture
def photos(job, tmp_path):
    for number, label in enumerate(LABELS):
        (tmp_path / "photos" / label).mkdir(parents=True)
        shutil.copy(job.photos / "synthetic-0000" / f"00{number}.png", tmp_path / "photos" / label / "1.png")
    return tmp_path / "photos"


def written(folder, text, name="faces.csv"):
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_folders_faces(photos, form):
    table = written(photos, FORMS[form])
    assert held(table) == held(photos, labels=table) == held(photos)


def test_parquet_gives_the_folders_faces_and_its_own_ids(photos):
    table = pd.DataFrame({"Path": [f"{label}/1.png" for label in LABELS], "label": pd.Categorical(LABELS)})
    table.to_parquet(photos / "faces.parquet")
    assert held(photos / "faces.parquet") == held(photos)
    table.assign(id=[7, 8, 9], label=[1, None, 3]).to_parquet(photos / "faces.parquet")
    assert held(photos / "faces.parquet")[1:] == (["7", "8", "9"], ["1", None, "3"])


def test_paths_may_lead_up_be_absolute_or_be_urls(photos):
    root = Location.of(f"memory://{photos.parent}")
    for path, data in contents(photos).items():
        (root / "photos" / path).write(data)
    listed = "".join(f"{{0}}/{label}/1.png\n" for label in LABELS)
    (root / "lists/faces.txt").write(listed.format("../photos").encode())
    sources = [written(photos, listed.format(start), f"{n}.txt") for n, start in enumerate([photos, root / "photos"])]
    for source in (*sources, (root / "lists/faces.txt").url):
        assert held(source, labels="folder")[::2] == held(photos)[::2]
        assert held(source)[2] == [None] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no column named path"),
        ("path,label\n", "lists no faces"),
        ("photo,label\n007/1.png,a,b\n", "more than 2 cells"),
        ("label,photo\na,007/1.png\n", "no header that names `path`"),
        ("path,label,Label\n007/1.png,a,b\n", "more than one column for label"),
        ("path,label\n007/1.png,King, Ada\n", "Line 2 .* quotes"),
        ('path,label\n007/1.png,"Ada\nNA/1.png,Bo\n', "spans lines"),
        ("path,label\n007/1.png,a\n,b\n", "no path on line 3"),
        ("path,id\n007/1.png,a\nNA/1.png,a\n", "id a on line 3 .* also on line 2"),
        ("path\n007/1.png\n007\\1.png\n", "also on line 2"),
        ("path\n007/1.png\n007/2.png\n", r"007/2\.png: it is missing"),
        ("007/none;a\nNA/1.png;b\n", "007/none: it is missing"),
        ("path,x,y,width\n007/1.png,1,1,9\n", "no whole face box"),
        ("path,left_eye_x,left_eye_y,right_eye_x\n007/1.png,1,1,9\n", "no right_eye_y"),
        ("path,x,y,width,height\n007/1.png,1,1,9,tall\n", "height is 'tall' on line 2"),
        ("path;x;y;width;height\n007/1.png;1,234;1;9;9\n", "decimals or thousands"),
        ("path,x,y,width,height\n007/1.png,0.2,0.2,0.5,0.5\n", "must be in pixels"),
    ],
)
def test_an_ambiguous_manifest_is_refused_with_its_cause(photos, text, message):
    with pytest.raises(fs.InputError, match=message):
        held(written(photos, text), (8, 8))


def test_what_cannot_be_seen_in_a_label_makes_no_second_person(photos):
    table = written(photos, "path,label\n007/1.png,Ada King\nNA/1.png,Ada\u00a0King\nZoë/1.png,Ada King \0\n")
    assert held(table)[2] == ["Ada King"] * 3


def test_another_encoding_is_refused(photos):
    (photos / "faces.csv").write_text(CLEAN, "cp1252")
    with pytest.raises(fs.InputError, match="CSV UTF-8"):
        held(photos / "faces.csv")


@pytest.mark.parametrize("key", ["{}", "C:\\data\\photos\\{}", "name", "stem"])
def test_a_table_of_labels_finds_faces_by_the_ends_of_their_paths(job, tmp_path, key):
    paths = sorted(contents(job.photos))
    keys = [{"name": path[-7:], "stem": path[-7:-4]}.get(key, key.format(path)) for path in paths]
    table = written(tmp_path, "id,label\n" + "".join(f"{key},p{n}\n" for n, key in reversed(list(enumerate(keys)))))
    for source in (job.photos, fs.ingest(job.photos, tmp_path / "stack")):
        assert held(source, labels=str(table))[1:] == (paths, [f"p{n}" for n in range(100)])


def test_a_table_labels_the_rows_of_an_array(job, tmp_path):
    assert held(job.probes[:2], labels=written(tmp_path, "id,label\n1,b\n0,\n"))[2] == [None, "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("path,label\n007/1.png,a\n", r"no row for NA/1\.png"),
        ("path,label\n1.png,a\n", "Cannot tell which row"),
        (CLEAN + "NA/1.png,other\n", "another label on line 3"),
        (CLEAN.replace("label", "note"), "no column named label"),
    ],
)
def test_a_table_of_labels_must_settle_every_face(photos, text, message):
    with pytest.raises(fs.InputError, match=message):
        held(photos, labels=written(photos, text))


def test_ids_stay_inside_an_export_folder(photos, tmp_path):
    fs.export(written(photos, "path,id\n007/1.png,../../up\nNA/1.png,/top\n"), tmp_path / "a" / "b" / "out")
    assert [path.startswith("b/out/") for path in contents(tmp_path / "a")] == [True] * 3
