"""Paths and DataFrames into `Site`, and tables out of it."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

from dryframe.ontology.refusal import Refused
from tests.support.plant import frame_data, make_site

TIMES = pd.date_range("2024-03-04 08:00", periods=3, freq="30s")
READINGS = {"a": [10.0, None, 30.0], "b": [1, 2, 3], "c": [5.0, 5.0, 5.0]}
HISTORY = pd.DataFrame(READINGS, index=TIMES)
LAB = pd.DataFrame({"time": TIMES[:1], "moisture": [11.5]})


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with make_site(tmp_path_factory.mktemp("site"), frame_data("net", slope=0.1)) as site:
        yield site


def saved(site):
    HISTORY.rename_axis("time").to_csv(path := site.store.folder / "history.csv")
    return path


FORMS = {
    "pandas, indexed by time": lambda site: HISTORY,
    "pandas, with a column": lambda site: HISTORY.rename_axis("Timestamp").reset_index(),
    "pandas, time in both": lambda site: HISTORY.assign(time=TIMES).rename_axis("time"),
    "pandas, another zone": lambda site: HISTORY.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "pandas, nullable types": lambda site: HISTORY.convert_dtypes(),
    "pandas, all text": lambda site: HISTORY.rename_axis("time").reset_index().astype("string"),
    "pandas, newest first, in two": lambda site: [HISTORY[:0:-1], HISTORY[:1]],
    "polars": lambda site: pl.DataFrame({"time": TIMES.to_numpy("datetime64[us]"), **READINGS}),
    "polars, lazy": lambda site: pl.scan_csv(saved(site)),
    "pandas, in chunks": lambda site: pd.read_csv(saved(site), chunksize=2),
    "a glob": lambda site: saved(site).parent.glob("history.*"),
    "a set of paths": lambda site: {saved(site)},
    "a path": saved,
    "a path as text": lambda site: str(saved(site)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_history_gives_the_same_estimates(site, form):
    replayed = site.estimate("north", FORMS[form](site), LAB)
    table = replayed.to_pandas()
    assert (replayed.estimates, replayed.lab_results) == (3, 1)
    assert table.time.tolist() == TIMES.tz_localize("UTC").tolist()
    np.testing.assert_allclose(table.value, [11, np.nan, 13])
    assert table.quality.tolist() == ["good", "bad", "good"]


def test_check_and_evaluate_take_dataframes(site):
    assert site.check("north", HISTORY.assign(a=np.nan)).findings.to_polars()["subject"].to_list().count("a") == 1
    assert site.evaluate("north", HISTORY, LAB).results().to_polars().select("lab", "value").rows() == [(11.5, 11.0)]


def test_options_for_reading_are_those_of_the_commands(site):
    history = pd.DataFrame({"time": ["03/04/2024 08:00"], "a": [1.0], "b": [1.0], "c": [1.0]})
    with pytest.raises(Refused, match="date"):
        site.estimate("north", history)
    assert site.estimate("north", history, reading={"date_order": "dmy"}).to_polars()["time"][0].month == 4


@pytest.mark.parametrize(
    ("arguments", "keywords", "said"),
    [
        ((HISTORY, "north"), {}, "name comes before"),
        (("north", HISTORY.a), {}, "type Series"),
        (("north", READINGS), {}, "type dict"),
        (("north", HISTORY.to_numpy()), {}, "type ndarray"),
        (("north", None), {}, "type NoneType"),
        (("north", HISTORY, 4.2), {}, "lab results cannot be read"),
        (("north", HISTORY[:0]), {}, "no rows"),
        (("north", HISTORY.reset_index(drop=True)), {}, "time"),
        (("north", pd.concat([HISTORY, HISTORY.a * 2], axis=1)), {}, "two columns called a"),
        (("north", "nowhere.csv"), {}, "nowhere.csv"),
        (("north", HISTORY), {"reading": {"date_ordr": "dmy"}}, "did you mean date_order"),
        (("north", HISTORY), {"reading": {"decimal": "dot"}}, "cannot be dot"),
    ],
)
def test_a_wrong_argument_gets_a_sentence_and_leaves_no_run(site, arguments, keywords, said):
    runs = len(site.runs())
    with pytest.raises(Refused, match=said):
        site.estimate(*arguments, **keywords)
    assert len(site.runs()) == runs


def test_tables_convert_and_show_with_text_kept_as_text(site, monkeypatch):
    run = site.estimate("north", HISTORY.assign(batch="<b>1</b>")).run
    estimates = site.estimates(run=run)
    assert "&lt;b&gt;1&lt;/b&gt;" in estimates._repr_html_()
    assert [estimate.value for estimate in estimates] == [11, None, 13]
    assert site.frames().to_pandas().name.tolist() == ["net"]
    for table in (site.runs(), site.rules(), site.limits(), site.history(), site.releases(), site.advisory_history()):
        assert len(table.to_pandas()) == len(table.to_polars()) == len(table)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(Refused, match="pandas is not installed"):
        estimates.to_pandas()
    assert estimates.to_polars().height == 3


def test_an_empty_table_has_the_columns_and_types_of_a_full_one(site):
    run = site.estimate("north", HISTORY).run
    full, empty = site.estimates(run=run), site.estimates(run=run, batch="none")
    assert empty.to_polars().schema == full.to_polars().schema
    assert empty.to_polars().schema["batch"] == pl.String
    assert pl.concat([side.to_polars().drop("retracted") for side in (empty, full)]).height == 3
    frame = empty.to_pandas()
    assert list(frame) == list(full.to_pandas())
    assert [len(frame[frame.quality.str.startswith("good") & frame.live].time.dt.hour), frame.value.sum()] == [0, 0]
    listings = site.runs(), site.frames(), site.rules(), site.history(), site.releases(), site.advisories()
    for table in (*listings, site.limits(), site.advisory_history(), site.lab_results("north")):
        columns = table.to_polars().columns
        table.clear()
        assert table.to_polars().columns == list(table.to_pandas()) == columns != []


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    cells, names = json.loads((Path(__file__).parents[2] / "docs/notebook.ipynb").read_bytes())["cells"], {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["evaluated"].evaluation.verdict == "adequate"
    assert (names["estimates"].quality == "good").mean() > 0.8
    assert names["trace"].recomputed


@pytest.mark.filterwarnings("ignore:1 result was")
@pytest.mark.parametrize("library", [pd, pl])
def test_a_lab_result_that_is_marked_by_a_column_of_booleans_is_left_out(site, library):
    times = TIMES.to_numpy("datetime64[us]")
    marks = {"authorised": [True, False, True], "cancelled": [True, False, False]}
    replayed = site.estimate("north", HISTORY, library.DataFrame({"time": times, "moisture": [11, 12, 13], **marks}))
    assert [result.value for result in site.lab_results("north", run=replayed.run)] == [13]


@pytest.mark.filterwarnings("ignore:.*reading")
def test_an_option_may_be_a_number_or_none(site):
    history = HISTORY.assign(a=10.0, a_quality=[7, 7, 3])
    table = site.estimate("north", history, reading={"good_quality": 7, "date_order": None}).to_polars()
    assert table["value"].to_list() == [11, 11, None]
