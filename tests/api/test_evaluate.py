import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest

import facescale as fs


@pytest.fixture(scope="module")
def table(job):
    return fs.identify(job.stack, job.gallery, top=4, threshold=330).compute().reset_index(drop=True)


def test_scores_are_those_that_pandas_counts(table):
    scores, first = fs.evaluate(table), table[table["rank"] == 1]
    known, strangers = first[first["probe_enrolled"]], first[~first["probe_enrolled"]]
    right = known[known["label"] == known["probe_label"]]
    hits = table[table["label"] == table["probe_label"]]
    assert [point["count"] for point in scores["cmc"]] == [(hits["rank"] <= rank).sum() for rank in (1, 2, 3, 4)]
    assert (scores["dir"]["count"], scores["dir"]["total"]) == ((right["decision"] == "match").sum(), 100)
    assert (scores["fpir"]["count"], scores["fpir"]["total"]) == ((strangers["decision"] == "match").sum(), 30)
    interval = binomtest(len(right), 100).proportion_ci(method="wilson")
    assert (scores["rank1"]["low"], scores["rank1"]["high"]) == pytest.approx(interval)
    assert len(scores["curve"]) > 20
    for point in scores["curve"]:
        counts = [(rows["distance"] < point["threshold"]).sum() for rows in (right, strangers)]
        assert [point["dir"]["count"], point["fpir"]["count"]] == counts


@settings(max_examples=10)
@given(parts=st.integers(1, 40))
def test_it_does_not_matter_where_a_table_is_cut(table, parts):
    assert fs.evaluate(dask.dataframe.from_pandas(table, parts)) == fs.evaluate(table)


@pytest.mark.parametrize("name", ["matches", "matches.csv"])
def test_written_matches_score_as_the_table_does(job, table, tmp_path, cli, name):
    fs.identify(job.stack, job.gallery, tmp_path / name, top=4, threshold=330)
    assert fs.evaluate(tmp_path / name) == fs.evaluate(table)
    assert f"{fs.evaluate(table)['rank1']['count']} of 100" in cli("evaluate", tmp_path / name).out
    assert cli("evaluate", tmp_path / name, "--json").json["strangers"] == 30


def test_it_says_when_probes_matched_themselves(job, tmp_path, cli):
    for options, expected in (({}, 50), ({"exclude_self": True}, 0)):
        fs.identify(job.enrolled, job.gallery, tmp_path / "m", labels=job.enrolled_labels, overwrite=True, **options)
        assert fs.evaluate(tmp_path / "m")["self_matches"] == expected
        assert ("themselves" in cli("evaluate", tmp_path / "m").out) == bool(expected)


def test_what_cannot_be_scored_is_refused(job, tmp_path):
    pd.DataFrame({"name": ["a"]}).to_parquet(tmp_path / "other.parquet")
    for matches, message in (
        (fs.identify(job.probes, job.gallery), "No probe"),
        (pd.DataFrame({"name": ["a"]}), "no column probe"),
        (tmp_path / "other.parquet", "no column probe"),
        (job.gallery, "not a table of matches"),
    ):
        with pytest.raises(fs.InputError, match=message):
            fs.evaluate(matches)


def test_a_split_shares_no_person_with_training_and_loses_no_face(job):
    parts = fs.split(job.photos, training=0.4, strangers=0.25, photos=2)
    training, enrolled, probes = (set(part["label"].values) for part in parts)
    assert (len(training), len(enrolled), len(probes), len(training & probes)) == (8, 9, 12, 0)
    assert parts[1].sizes["face"] == 18
    assert sorted(np.concatenate([part["id"].values for part in parts])) == sorted(
        fs.open_faces(job.photos)["id"].values
    )
