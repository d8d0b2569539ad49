"""Files in which a wrong reading would look right: two sensors, unknown units, elapsed times and unusual dates."""

import io
import pickle
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from dryframe.adapters.files import Options, read_history, read_lab
from dryframe.adapters.files.drafting.draft import draft_site
from dryframe.adapters.files.drafting.site_text import StatedFacts
from dryframe.adapters.files.formats import delimited_text
from dryframe.adapters.files.notes import Ambiguous
from dryframe.ontology.refusal import Refused
from tests.adapters.files.file_fixture import local_time, plan_of
from tests.adapters.files.test_twins import drafted, log, zipped

DAY = 86_400 * 10**6


def last_readings(paths):
    """Draft a site, and return the last reading of each signal whose name has `temp` in it."""
    plan, block = drafted(paths)
    return sorted(row[-1] for signal, row in zip(plan.signals, block.readings, strict=True) if "temp" in signal.name)


def at_own_times(header, rows):
    """Return a file with a row every ten seconds, so that no two sensors share a time."""
    lines = (f"2023-10-19 12:{n // 6:02}:{n % 6}0,{row}" for n, row in enumerate(rows))
    return "\n".join([f"time,{header}", *lines, ""])


@pytest.mark.parametrize(
    ("header", "names"),
    [("where,temp", "aabbabbbaabaabbbabab"), ("zone,temp", "12" * 10), ("unit no,temp", "11112" * 4)],
    ids=["in no fixed order", "by number", "one seldom"],
)
def test_sensors_that_take_turns_under_any_header_are_kept_apart(reader, header, names):
    rows = [f"{name},{70 if name in 'a1' else 40}.{n % 3 + 1}" for n, name in enumerate(names)]
    low, high = last_readings(reader.paths([at_own_times(header, rows)]))
    assert (int(low), int(high)) == (40, 70)


@pytest.mark.parametrize("column", ["device", "where"])
def test_one_tag_from_two_devices_gives_two_signals(reader, column):
    rows = ["temp,in,70.5", "rh,in,20.5", "temp,out,40.5"] * 9
    paths = reader.paths([at_own_times(f"tag,{column},value", rows)])
    assert last_readings(paths) == [40.5, 70.5]


def test_tags_that_differ_only_in_punctuation_are_not_one_sensor(reader):
    with pytest.raises(Refused, match="as two sensors would"):
        reader.history(at_own_times("tag,value", ["feed+,70", "feed-,40"] * 6))


def test_trends_of_two_sensors_with_one_header_give_two_signals(reader):
    assert last_readings(reader.paths([log("Time,Temp,Time,Temp", "{t},70.5,{t},40.5")])) == [40.5, 70.5]


def test_one_sensor_under_another_is_found_across_the_pieces_of_a_large_file(reader, monkeypatch):
    first = log("time,feed", "{t},7{n}", 50)
    monkeypatch.setattr(delimited_text, "_CHUNK", len(first))
    with pytest.raises(Refused, match="as two sensors would"):
        reader.history(first + log("", "{t},4{n}", 50, second=20)[1:])


def test_conflicts_joins_two_exports_of_one_sensor_and_never_two_sensors(reader):
    one = log("time,feed", "{t},10{n}.4")
    assert reader.history(one, log("time,feed", "{t},10{n}"), conflicts="first").readings[1][0] == 100.4
    with pytest.raises(Refused, match="differently for the same hours"):
        reader.history(one, log("time,feed", "{t},4{n}"), conflicts="mean")


def test_naming_a_good_code_loses_no_reading_that_is_marked_good(reader):
    file = at_own_times("tag,value,quality", ["feed,1,Good", "feed,2,Sub", "feed,3,Sub", "feed,4,Bad"])
    with pytest.raises(Refused, match='--good-quality "Sub"'):
        reader.history(file)
    assert reader.history(file, good_quality=("Sub",)).readings[1] == [1, 2, 3, None]


def test_the_remedy_for_the_lost_hour_is_the_sites_own_winter_time(reader):
    with pytest.raises(Ambiguous, match=r"--file-timezone UTC-6\.") as refusal:
        reader.history("time,feed\n2023-03-12 02:30,1\n", plan=plan_of(timezone="America/Chicago"))
    copy = pickle.loads(pickle.dumps(refusal.value))
    assert (copy.option, copy.choices[0], "--" in copy.finding) == ("file_timezone", "UTC-6", False)


@pytest.mark.parametrize(
    "file",
    [
        log("time,hot_air (Reaumur)", "{t},60"),
        log("time,hot_air (Farenheit)", "{t},60"),
        log("time,hot_air (??)", "{t},60"),
        log("time,feed (bph)", "{t},60"),
        log("time,hot_air,feed\n,°C,sacks", "{t},60,5"),
        log("time,feed\nUnit,sacks", "{t},5"),
        log("time,tag,value,unit", "{t},feed,5,sacks"),
        log("time,feed,unit", "{t},5,sacks"),
    ],
)
def test_a_unit_that_cannot_be_read_is_refused_wherever_it_stands(reader, file):
    with pytest.raises(Refused, match="which is no known unit"):
        reader.history(file)


@pytest.mark.parametrize("header", ["hot_air (inlet)", "TT-101 (Hot air)", "hot_air (out)", "TT-101 (Zuluft)"])
def test_a_description_in_brackets_is_no_unit(reader, header):
    assert reader.history(log(f"time,{header}", "{t},60", 1)).readings[0] == [60]


def test_the_tag_that_a_refusal_suggests_for_an_unknown_unit_reads_the_file(reader):
    file = log("time,feed\nUnit,sacks", "{t},5", 1)
    with pytest.raises(Refused, match=r'the `tag` "feed \[sacks\]"'):
        reader.history(file)
    assert reader.history(file, plan=plan_of({"rate": {"unit": "kg/h", "tag": "feed [sacks]"}})).readings == [[5]]


@pytest.mark.parametrize("date", ["25/10/28", "28/10/25", "60/10/28"])
def test_a_year_of_two_digits_is_not_judged_by_todays_date(reader, date):
    file = f"time,feed\n{date} 12:00,1\n"
    if date.startswith("60"):  # there is no such day, however far ahead that year is
        assert reader.history(file).times[0].startswith("2060-10-28")
    else:
        with pytest.raises(Refused, match="--date-order dmy or --date-order ymd"):
            reader.history(file)


@pytest.mark.parametrize("cell", ["19 Oct 12:00", "Oct 2023 12:00", "Thursday 12:00", "19.10. 12:00"])
def test_no_part_of_a_date_is_filled_in(reader, cell):
    with pytest.raises(Refused):
        reader.history(f"time;feed\n{cell};1\n")


@pytest.mark.parametrize("title", ["Test of 2024-05-14", "Date,2024-05-14", "Start,2024-05-14 08:00,Run,17"])
@pytest.mark.parametrize("header", ["Time (min)", "Time", "t [min]", "Drying time"])
def test_a_short_elapsed_file_under_a_dated_title_asks_for_its_start(reader, title, header):
    file = f"{title}\n{header},feed\n0,1\n5,2\n10,3\n"
    with pytest.raises(Refused, match="--elapsed-from"):
        reader.history(file)
    read = reader.history(file, elapsed_from="2024-05-14 08:00", elapsed_unit="min")
    assert read.clock == ["08:00:00", "08:05:00", "08:10:00"]


def test_batches_with_only_an_elapsed_time_follow_each_other_and_keep_their_lab_results(reader):
    history, lab = reader.paths(
        [
            "Batch,Time (min),feed\nA,0,1\n,90,2\nB,0,3\n,30,4\n",
            "Batch,Time (min),moisture\nB,30,12\nA,90,14\n",
        ]
    )
    options = Options(elapsed_from="2024-05-14 08:00")
    (block,) = samples = read_history([history], plan_of(), options)
    assert [local_time(time)[11:16] for time in block.time] == ["08:00", "09:30", "11:00", "11:30"]
    assert [(span.row, span.batch) for span in block.spans] == [(0, "A"), (2, "B")]
    results = read_lab([lab], plan_of(), options, samples).results
    assert [(result.time, result.value) for result in results] == [(block.time[1], 14), (block.time[3], 12)]
    with pytest.raises(Refused, match="give its history too"):
        read_lab([lab], plan_of(), options)


def test_elapsed_time_counts_from_each_batchs_own_start(reader):
    rows = [f"{start},{minutes},1" for start in ("2024-05-14 08:00", "2024-05-15 09:00") for minutes in (0, 10, 20)]
    read = reader.history("\n".join(["Start,Elapsed (min),feed", *rows]))
    assert [time[8:16] for time in read.times[2:5]] == ["14 08:20", "15 09:00", "15 09:10"]


def test_two_runs_in_a_file_each_do_not_get_one_start(reader):
    with pytest.raises(Refused, match="a start of their own"):
        reader.history("Time (min),feed\n0,1\n5,2\n", "Time (min),feed\n1,7\n6,8\n", elapsed_from="2024-05-14 08:00")


def test_dates_alone_are_a_sample_a_day_and_are_refused_for_more(reader):
    rows = [f"2024-05-{day},{day}.5" for day in range(10, 20)]
    plan, block = drafted(reader.paths(["\n".join(["Date,temp", *rows])]))
    assert (plan.period, set(np.diff(block.time)), block.readings[0, 0]) == (DAY, {DAY}, 10.5)
    with pytest.raises(Refused, match="no time of day"):
        drafted(reader.paths(["\n".join(["Date,temp", *(f"{row}{n}" for row in rows for n in range(3))])]))


@pytest.mark.parametrize("place", [0, 1, 2, 3])
@pytest.mark.parametrize("empty", ["\n", ";;\r\n"])
def test_400_000_empty_rows_anywhere_change_nothing(reader, place, empty):
    lines = ["time;hot_air;feed\n", "2023-10-19 12:00;70,5;1\n", "2023-10-19 12:01;71,5;2\n"]
    lines.insert(place, empty * (400_000 if empty == "\n" or place == 2 else 1000))
    read = reader.history("".join(lines))
    assert (read.clock, read.readings, read.notes) == (["12:00:00", "12:01:00"], [[70.5, 71.5], [1, 2]], "")


def test_a_workbooks_table_far_below_its_header(reader):
    rows = [["time", "feed"], *[[]] * 400_000, ["2023-10-19 12:00", 1]]
    assert reader.history(reader.workbook(Log=rows)).readings[1] == [1]


@pytest.mark.parametrize("cell", [datetime(2023, 10, 19, 12), 43_756.5])  # noqa: DTZ001
def test_a_workbook_that_counts_its_days_from_1904(reader, tmp_path, cell):
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904
    book.active.append(["time", "feed"])
    book.active.append([cell, 1])
    book.save(tmp_path / "mac.xlsx")
    assert reader.history(tmp_path / "mac.xlsx").times == ["2023-10-19 12:00:00+02:00"]


def test_history_and_lab_in_one_file_list_no_used_column_as_unused(reader):
    (path,) = reader.paths([log("time,Air temp [°C],Feuchte [%],Remark", "{t},7{n}.5,14.{n},x")])
    draft = draft_site([path], [path], StatedFacts(timezone="UTC"), Options())
    assert (draft.samples, draft.results) == (6, 6)
    assert {note for note in draft.notes if "not used" in note} == {'Columns not used: "Remark".'}


def test_an_archive_may_hold_other_files_beside_its_tables(reader):

    with zipfile.ZipFile(content := io.BytesIO(zipped(log("time,feed", "{t},{n}", 2))), "a") as archive:
        archive.writestr("report.pdf", b"%PDF-1.4")
        archive.writestr("logo.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)))
        archive.write(reader.workbook(Log=[["time", "feed"], ["2023-10-19 12:02", 2]]), "more/day.xlsx")
    read = reader.history(content.getvalue())
    assert read.readings[1] == [0, 1, 2]
    assert '"readme.txt", "report.pdf", "logo.png"' in read.notes


def test_a_clock_that_runs_from_zero_under_a_start_is_elapsed_time(reader):
    rows = "Time,feed\n00:00:00,1\n00:05:00,2\n"
    assert reader.history(f"Day of 2024-05-14\n{rows}").clock == ["00:00:00", "00:05:00"]
    with pytest.raises(Refused, match="--elapsed-from"):
        reader.history(f"Start: 2024-05-14 08:00\n{rows}")


def test_seconds_that_look_like_serial_days_are_elapsed_time(reader):
    assert reader.history("Time (s),feed\n36000,1\n36060,2\n", elapsed_from="2024-05-14").clock == [
        "10:00:00",
        "10:01:00",
    ]


def test_a_date_in_three_columns_is_a_sample_a_day(reader):
    plan, block = drafted(reader.paths([log("year,month,day,temp", "2024,5,1{n},7{n}.5")]))
    assert (plan.period, local_time(block.time[0], "UTC")) == (DAY, "2024-05-10 00:00:00+00:00")


def test_a_temperature_scale_that_ends_a_header_is_its_unit(reader):
    plan, _ = drafted(reader.paths([log("time,Temperature_Fahrenheit,Outlet temp Kelvin", "{t},7{n}.5,30{n}.5")]))
    assert [signal.unit for signal in plan.signals] == ["degF", "K"]


@pytest.mark.parametrize("cells", [("1.200,5", "1.227"), ("1,200.5", "1,227")])
def test_thousands_that_are_text_in_a_workbook(reader, cells):
    rows = [["time", "feed"], *([f"2023-10-19 12:0{n}", cell] for n, cell in enumerate(cells))]
    assert reader.history(reader.workbook(Log=rows)).readings[1] == [1200.5, 1227]
