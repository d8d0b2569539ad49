"""Exports from which a site is drafted: each reads as its clean twin, and two sensors are never merged."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from dryframe.adapters.files import limits
from dryframe.adapters.files.options import named_options
from dryframe.ontology.refusal import Refused
from tests.adapters.files.file_fixture import drafted, log, plan_of

EXPORTS = Path(__file__).parent / "exports"
FEED = "time,feed\n2023-10-19 12:00:00,1\n2023-10-19 12:01:00,2\n"


@pytest.mark.parametrize("name", sorted(folder.name for folder in EXPORTS.iterdir() if folder.is_dir()))
def test_an_export_reads_as_its_twin(name):
    options = {"elapsed_from": "2024-05-14 08:00"} if name == "elapsed-seconds" else {}
    plan, block = drafted(sorted((EXPORTS / name).glob("input*")), **options)
    twin_plan, twin = drafted([EXPORTS / name / "clean.csv"])
    columns = (EXPORTS / name / "clean.csv").read_text(encoding="utf-8").split("\n")[0].split(",")
    assert len(plan.signals) == len(set(columns) - {"time", "material"})
    assert [signal.unit for signal in plan.signals] == [signal.unit for signal in twin_plan.signals]
    assert (plan.period, block.spans) == (twin_plan.period, twin.spans)
    np.testing.assert_array_equal(block.time, twin.time)
    np.testing.assert_array_equal(block.readings, twin.readings)


@pytest.mark.parametrize("header", ["device", "who"])
def test_rows_of_two_loggers_give_signals_for_each(reader, header):
    file = log(f"time,{header},temp [°F],rh", "{t},A,7{n}.5,1{n}.5\n{t},B,4{n}.5,2{n}.5")
    plan, block = drafted(reader.paths([file]))
    assert {signal.name: (signal.unit, row[1]) for signal, row in zip(plan.signals, block.readings, strict=True)} == {
        "a_temp": ("degF", 71.5),
        "b_temp": ("degF", 41.5),
        "a_rh": ("percent", 11.5),
        "b_rh": ("percent", 21.5),
    }
    assert reader.history(log("time,device,temp [°F]", "{t},B,5{n}.5"), plan=plan).readings[1][0] == 50.5


@pytest.mark.parametrize("second", [0, 20])
def test_files_of_two_sensors_are_not_read_as_one_signal(reader, second):
    with pytest.raises(Refused, match=r'differently for the same hours.*"export2: FT-201"'):
        reader.history(log("time,feed", "{t},1{n}"), log("time,feed", "{t},9{n}", second=second))


def test_a_sensors_later_file_is_known_by_its_name(tmp_path, reader):
    plan, _ = drafted(sorted((EXPORTS / "file-a-sensor").glob("input*")))
    (later := tmp_path / "Probe2_2023-10-19.csv").write_text(log("time,temp", "{t},5{n}.5", count=2))
    assert reader.history(later, plan=plan).readings == [[None, None], [50.5, 51.5]]


@pytest.mark.parametrize("second", [0, 20])
def test_one_sensors_rows_under_anothers_need_their_column_named(reader, second):
    paths = reader.paths([log("time,where,temp", "{t},in,7{n}.5") + log("", "{t},out,4{n}.5", second=second)[1:]])
    with pytest.raises(Refused, match=r"as two sensors would.*--role HEADER=sensor"):
        drafted(paths)
    plan, block = drafted(paths, role=(("where", "sensor"),))
    assert ([signal.name for signal in plan.signals], block.readings[:, -1].tolist()) == (
        ["in_temp", "out_temp"],
        [75.5, 45.5],
    )


def test_a_products_grade_in_letters_takes_no_reading_away(reader):
    file = log("time,Quality,feed", "{t},A,{n}").replace("A,5", "B,5")
    assert reader.history(file).readings[1] == [0, 1, 2, 3, 4, 5]


def test_rows_that_always_share_a_second_are_refused(reader):
    with pytest.raises(Refused, match="two rows at"):
        reader.history(log("time,feed", "{t},1\n{t},2"))


def test_the_later_reading_in_a_second_is_the_upper_one_where_the_newest_is_first(reader):
    rows = log("2023-10-19 11:59:00,8\n2023-10-19 11:59:00,7", "{t},{n}").splitlines()
    assert reader.history("\n".join(["time,feed", *reversed(rows)])).readings[1] == [7, 0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize("encoding", ["cp1252", "cp850", "utf-8"])
@pytest.mark.parametrize("header", ["TT-101 °F", "TT-101 [°F]", "TT-101 deg F", "TT-101 (degrees Fahrenheit)"])
def test_fahrenheit_is_never_taken_for_celsius(reader, header, encoding):
    assert reader.history(log(f"time,{header}", "{t},212", 1).encode(encoding)).readings[0] == [pytest.approx(100)]


def test_a_unit_that_cannot_be_read_is_not_trusted(reader):
    with pytest.raises(Refused, match='"Reaumur", which is no known unit'):
        reader.history(log("time,hot_air [Reaumur]", "{t},60"))
    plan, block = drafted(reader.paths([log("time,Temp [Reaumur],Feed\n,,bushel/h", "{t},6{n}.5,3{n}.5")]))
    assert [signal.unit for signal in plan.signals] == ["one", "one"]
    assert block.readings[:, 0].tolist() == [60.5, 30.5]


@pytest.mark.parametrize("month", ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"])
def test_each_english_month(reader, month):
    number = "JanFebMarAprMayJunJulAugSepOctNovDec".index(month) // 3 + 1
    assert reader.history(f"time,feed\n14 {month} 2024 08:00,1\n").times[0][:16] == f"2024-{number:02}-14 08:00"


def zipped(content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("../logs/day.csv", content)
        archive.writestr("readme.txt", "Exported by the panel.")
    return buffer.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        entry = tarfile.TarInfo("day.csv")
        entry.size = len(content)
        archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped, tarred])
def test_an_archive_is_read_within_its_limit(reader, monkeypatch, tmp_path, pack):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    monkeypatch.setattr(limits, "ARCHIVE_BYTES", 2**20)
    with pytest.raises(Refused, match="limit of 1 MB in an archive"):
        reader.history(pack(bytes(2**21)))
    with pytest.raises(Refused, match="damaged"):
        reader.history(pack(FEED.encode())[:30])
    assert not list(temporary.iterdir())
    assert reader.history(pack(FEED.encode())).readings[1] == [1, 2]


@pytest.mark.parametrize(
    ("header", "cells", "options"),
    [
        ("Time (min)", ("0", "90"), {}),
        ("Elapsed [h]", ("0", "1,5"), {}),
        ("Elapsed", ("0:00:00", "1:30:00"), {}),
        ("Time", ("0", "5400"), {"elapsed_unit": "s"}),
    ],
)
def test_elapsed_time_runs_through_a_change_of_clocks(reader, header, cells, options):
    file = f"{header};feed\n{cells[0]};1\n{cells[1]};2\n"
    with pytest.raises(Refused, match="--elapsed-from"):
        reader.history(file)
    read = reader.history(file, elapsed_from="2024-03-31 01:00", **options)
    assert read.times == ["2024-03-31 01:00:00+01:00", "2024-03-31 03:30:00+02:00"]


def test_elapsed_time_that_starts_again_is_refused(reader):
    with pytest.raises(Refused, match="runs backwards"):
        reader.history("Time (min),feed\n0,1\n10,2\n5,3\n", elapsed_from="2024-03-01 01:00")


def test_options_name_the_header_row_and_roles(reader):
    file = log("time,hot_air,feed,spare\nwhen,feed,Recipe,Quality", "{t},{n},Oats,X{n}", 2)
    with pytest.raises(Refused, match='--role "Quality=ignore"'):
        reader.history(file, header_row=2)
    read = reader.history(file.split("\n", 1)[1], role=(("Recipe", "material"), ("Quality", "ignore")))
    assert (read.readings[1], read.spans) == ([0, 1], [(0, "Oats", None)])
    plan = plan_of({"feed": {"unit": "kg/h"}})
    file = log("time,what,low,now", "{t},feed,0,{n}", 2)
    assert reader.history(file, plan=plan, role=(("what", "tag"), ("now", "value"))).readings == [[0, 1]]


@pytest.mark.parametrize("given", [{"role": ("Quality",)}, {"role": ("Quality=grade",)}, {"header_row": "0"}])
def test_a_mistyped_option_is_refused(given):
    with pytest.raises(Refused, match="is not understood"):
        named_options(given)
