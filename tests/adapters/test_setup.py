"""`init` and `check`, on a small simulated log."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
import yaml

from dryframe.adapters.files import read_lab
from dryframe.engine import Site
from tests.adapters.files.file_fixture import FileFixture
from tests.support.plant import dryframe, frame_data, make_site

START = datetime(2024, 3, 14, 8, tzinfo=UTC)


def times(count, form="%Y-%m-%d %H:%M:%S", seconds=30):
    """Return evenly spaced times as text."""
    return [(START + timedelta(seconds=seconds * step)).strftime(form) for step in range(count)]


def site_in(folder):
    """Return the site file in a folder as data."""
    return yaml.safe_load((folder / "site.yaml").read_text("utf-8"))


@pytest.fixture
def exports(tmp_path):
    """A WinCC log in which the burner is off for the last 100 of 900 samples, and a lab's workbook."""
    noise = np.random.default_rng(0).normal(0, 0.5, (3, 900))
    hot = np.where(np.arange(900) < 800, 90, 20) + noise[0]
    hot[5] = 3276.7
    tags = {"Nord\\Temp_Zuluft": hot, "Nord\\Abluft [°F]": 100 + noise[1], "FT-201": 1200 + 20 * noise[2]}
    rows = [
        f'"{tag}";"{time}";{value:.1f};1'.replace(f"{value:.1f};", f"{value:.1f};".replace(".", ","))
        for tag, values in tags.items()
        for time, value in zip(times(900, "%d.%m.%Y %H:%M:%S"), values, strict=True)
    ]
    rows += ['"Material";"14.03.2024 08:00:00";"Winter rye";1', '"Operator";"14.03.2024 08:00:00";"Day shift";1']
    (history := tmp_path / "log.csv").write_text(
        "\n".join(['"VarName";"TimeString";"VarValue";"Validity"', *rows]), "cp1252"
    )
    results = [[n + 1, time, 22.5, 14 + n / 10, 11] for n, time in enumerate(times(6, seconds=3600))]
    return history, FileFixture(tmp_path).workbook(
        Lab=[["Nr", "Zeit", "Feuchte Eingang %", "Feuchte %", "Protein"], *results]
    )


def test_init_without_files_writes_a_valid_example_and_never_overwrites(tmp_path):
    said = dryframe(folder := tmp_path / "new", "init").out
    assert "ASSUMED: the time zone" in said
    assert "ASSUMED: moisture is on the wet basis" in said
    assert dryframe(folder, "check", "--json", status=1).json()["dryers"][0]["findings"][0]["kind"] == "output"
    (folder / "site.yaml").write_text("mine")
    assert "never overwrites" in dryframe(folder, "init", status=2).err
    assert (folder / "site.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Sampled,Moisture 1,Moisture 2,Moisture avg,Target moisture", "{},14.4,14.6,14.5,13"),
        (",Moisture %,\nSampled,In,Out", "{},24,14.5"),
        ("SAMPLED_DATE,ANALYSIS,NAME,FORMATTED_ENTRY,MAX_LIMIT", "{0},LOD,Moisture,14.5,15\n{0},NIR,Protein,11.2,13"),
    ],
)
def test_init_finds_the_products_moisture_in_a_labs_own_sheet(tmp_path, header, row):
    log = ["SeqNo,Time,Feed", *(f"{7 * step},{time},{1200 + step} kg/h" for step, time in enumerate(times(5)))]
    history, lab = FileFixture(tmp_path).paths(["\n".join(log), "\n".join([header, *map(row.format, times(2))])])
    dryframe(tmp_path, "init", history, "--lab", lab, "--timezone", "UTC")
    with Site(tmp_path) as site:
        plan = site.plan("dryer")
    assert [(signal.name, signal.unit) for signal in plan.signals if not signal.lab] == [("feed", "kg/h")]
    assert [result.value for result in read_lab([lab], plan).results if result.name == "moisture"] == [14.5, 14.5]


def test_init_drafts_a_site_that_reads_its_own_files(tmp_path, exports):
    options = "--dryer", "nord", "--timezone", "Europe/Berlin", "--basis", "dry", "--material", "Grain"
    said = dryframe(tmp_path, "init", exports[0], "--lab", exports[1], *options).out
    site = site_in(tmp_path)
    dryer, signals = site["dryers"]["nord"], site["dryers"]["nord"]["signals"]
    assert (site["timezone"], site["classes"], dryer["period"]) == ("Europe/Berlin", {"WinterRye": "Grain"}, "30s")
    assert dryer["outputs"] == {"moisture": {"unit": "percent", "basis": "dry", "tag": "Feuchte"}}
    assert {name: signal["unit"] for name, signal in signals.items()} == {
        "temp_zuluft": "degC",
        "abluft": "degF",
        "ft_201": "one",
        "feuchte_eingang": "percent",
    }
    assert signals["feuchte_eingang"]["lab"] == "2h"
    assert signals["temp_zuluft"]["valid"][0] < 20 < 92 < signals["temp_zuluft"]["valid"][1] < 3000
    assert signals["abluft"]["frozen"] == "30min"
    signal, _, threshold = dryer["running"].split()
    assert signal == "temp_zuluft"
    assert 40 < float(threshold) < 70
    assert "ASSUMED" not in said
    assert 'GUESSED: degC is the unit of "temp_zuluft"' in said
    assert "train nord" in said
    summary = dryframe(tmp_path, "estimate", "nord", exports[0], "--lab", exports[1], "--json").json()
    assert (summary["estimates"], summary["lab_results"]) == (900, 12)
    assert {"reason": "the dryer is stopped", "rows": 100} in summary["reasons"]


def test_a_draft_keeps_any_header_as_text_and_leaves_out_the_historians_copy_of_the_lab(tmp_path):
    headers = ["a: {b}, #c", "温度", "1", "null", "x\ny", "Lot-", "moisture"]
    table = pl.DataFrame({"time": times(3), **{header: [1.5, 2.5, 2.0] for header in headers}})
    table.write_csv(tmp_path / "log.csv")
    said = dryframe(tmp_path, "init", tmp_path / "log.csv").out
    signals = site_in(tmp_path)["dryers"]["dryer"]["signals"]
    assert [signal.get("tag", name) for name, signal in signals.items()] == headers[:5]
    assert 'Left out of the signals: "moisture"' in said
    assert "No signal shows when the dryer is stopped" in said


def test_a_refused_file_leaves_no_site(tmp_path):
    (tmp_path / "log.csv").write_text("time,a\n03/04/2024 08:00,1\n")
    assert "--date-order" in dryframe(tmp_path / "site", "init", tmp_path / "log.csv", status=2).err
    assert not (tmp_path / "site").exists()


def findings(folder, *words, status):
    """Run `check`, and return each finding's sentence by its severity, kind and subject."""
    (checkup,) = dryframe(folder, "check", *words, "--json", status=status).json()["dryers"]
    return {
        (finding["severity"], finding["kind"], finding["subject"]): finding["sentence"]
        for finding in checkup["findings"]
    }


@pytest.fixture
def healthy(tmp_path):
    """A site with a frame, and a history in which `check` has nothing to find."""
    make_site(tmp_path, frame_data("oats", material="Oats")).close()
    readings = np.random.default_rng(1).normal(50, 5, (3, 600)).round(2)
    return pl.DataFrame({"time": times(600), "material": "Oats", **dict(zip("abc", readings, strict=True))})


def test_check_finds_nothing_in_a_healthy_history_and_journals_nothing(tmp_path, healthy):
    healthy.write_csv(tmp_path / "log.csv")
    assert "Nothing was found wrong" in dryframe(tmp_path, "check", tmp_path / "log.csv").out
    assert "no samples yet" in dryframe(tmp_path, "check").out


@pytest.mark.parametrize(
    ("first", "last", "rows", "severity", "words"),
    [
        (0, 11, 12, "fault", "from 2024-03-14 08:00"),
        (559, 599, 600, "warning", "for 20min from 2024-03-14 12:39"),
        (100, 140, 600, "warning", "for 20min from 2024-03-14 08:50"),
    ],
    ids=["throughout", "at the end", "for a while"],
)
def test_check_finds_that_every_reading_stands_still(tmp_path, healthy, first, last, rows, severity, words):
    stopped = pl.int_range(pl.len()).is_between(first, last)
    history = healthy.with_columns(pl.when(stopped).then(42.0).otherwise(name).alias(name) for name in "abc")
    history.head(rows).write_csv(tmp_path / "log.csv")
    reported = findings(tmp_path, "north", tmp_path / "log.csv", status=int(severity == "fault"))
    assert list(reported) == [(severity, "still", "north")]
    assert words in reported[severity, "still", "north"]


def test_check_finds_each_planted_fault_in_a_file_and_in_the_journal(tmp_path, healthy):
    row = pl.int_range(pl.len())
    healthy.with_columns(
        a=pl.when(row < 100).then(120.0 + row / 7).otherwise("a"),
        b=pl.when(row.is_between(100, 219)).then(42.0).otherwise("b"),
        c=pl.when(row % 20 == 0).then("c").interpolate().round(2),
        material=pl.when(row >= 590).then(pl.lit("Teff")).when(row >= 580).then(pl.lit("Peas")).otherwise("material"),
    ).filter(~row.is_between(300, 399)).write_csv(tmp_path / "log.csv")
    (tmp_path / "lab.csv").write_text("time,moisture\n2023-03-14 09:00,145\n")
    files = tmp_path / "log.csv", "--lab", tmp_path / "lab.csv"
    reported = findings(tmp_path, "north", *files, status=1)
    assert "42 °C for 1h from 2024-03-14 08:50" in reported["warning", "frozen", "b"]
    assert "1 gap of more than 5min" in reported["warning", "gap", "north"]
    assert "no value in 21% of the readings of Oats, mostly because a " in reported["warning", "range", "Oats"]
    assert reported.keys() == {
        ("fault", "material", "Teff"),
        ("fault", "material", "Peas"),
        ("warning", "gap", "north"),
        ("warning", "range", "Oats"),
        ("warning", "frozen", "b"),
        ("warning", "compressed", "c"),
        ("warning", "missing", "c"),
        ("warning", "lab", "north"),
        ("warning", "lab", "moisture"),
    }
    dryframe(tmp_path, "estimate", "north", *files)
    assert findings(tmp_path, status=1) == reported
