"""Clocks that could pass for the site's own, and counts that could pass for times."""

from datetime import date, timedelta

import pytest

from dryframe.ontology.refusal import Refused
from tests.adapters.files.file_fixture import log


@pytest.mark.parametrize(
    ("header", "row", "clock"),
    [
        ("timeutc,feed", "{t},1", "14:00:00"),
        ("UTCTime,feed", "{t},1", "14:00:00"),
        ("Time (Z),feed", "{t},1", "14:00:00"),
        ("Time (UTC−5),feed", "{t},1", "19:00:00"),
        ("Time (GMT + 1),feed", "{t},1", "13:00:00"),
        ("Time (UTC+5.5),feed", "{t},1", "08:30:00"),
        ("time_zone: UTC\ntime,feed", "{t},1", "14:00:00"),
        ("TZ=UTC\ntime,feed", "{t},1", "14:00:00"),
        ("time,feed,UTC offset", "{t},1,120", "12:00:00"),
        ("Time zone: W. Europe Standard Time\ntime,feed", "{t},1", "12:00:00"),
        ("time,feed", "10/19/2023 12:00 GMT-05:00,1", "19:00:00"),
    ],
)
def test_noon_on_a_stated_clock(reader, header, row, clock):
    assert reader.history(log(header, row, 1)).clock == [clock]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Time (IST),feed", "{t},1"),
        ("Time (AEST),feed", "{t},1"),
        ("Time zone: Pacific Standard Time\ntime,feed", "{t},1"),
        ("UTC offset: -5\ntime,feed", "{t},1"),
        ("time,feed,UTC offset", "{t},1,-300"),
    ],
)
def test_another_clock_must_be_named(reader, header, row):
    with pytest.raises(Refused, match="--file-timezone"):
        reader.history(log(header, row))
    assert reader.history(log(header, row), file_timezone="UTC-5").clock[0] == "19:00:00"


@pytest.mark.parametrize(
    "start", [3_780_561_600, 719_409_600, 638_333_136_000_000_000], ids=["LabVIEW", "Apple", ".NET"]
)
def test_a_count_from_another_epoch_is_no_unix_time(reader, start):
    with pytest.raises(Refused, match=r"no column of dates and times|only the time since|--elapsed-from|no row with"):
        reader.history(f"time,feed\n{start},1\n{start + 60},2\n")


def test_unix_times_that_excel_has_rounded_are_refused(reader):
    with pytest.raises(Refused, match="before Excel opened it"):
        reader.history("time,feed\n1.69771E+12,1\n1.69772E+12,2\n")


def test_a_time_in_ten_figures_with_a_short_year_is_no_unix_time(reader):
    read = reader.history("time,feed\n2310191200,1\n2310191201,2\n", date_order="ymd")
    assert read.times == ["2023-10-19 12:00:00+02:00", "2023-10-19 12:01:00+02:00"]


def test_a_twelve_hour_clock_without_am_and_pm_is_refused(reader):
    rows = (f"2023-10-19 {hour}:30,{hour}" for hour in (10, 11, 12, 1, 2, 3))
    with pytest.raises(Refused, match="without AM and PM"):
        reader.history("\n".join(["time,feed", *rows]))


def test_a_totals_hours_are_no_time_of_day(reader):
    file = "Date,Time,feed\n2023-10-19,08:00,1\n2023-10-19,09:00,2\n2023-10-19,10:00,3\nTotal,02:00,6\n"
    assert reader.history(file).readings[1] == [1, 2, 3]


def test_the_time_of_measuring_goes_ahead_of_that_of_storing(reader):
    file = log("Timestamp,SourceTimestamp,feed", "2023-10-19 13:0{n}:00,{t},{n}", 2)
    assert reader.history(file).clock == ["12:00:00", "12:01:00"]


@pytest.mark.parametrize(
    ("header", "cells", "time"),
    [
        ("Time (mm:ss)", ("00:00", "01:30"), "14 08:01:30"),
        ("Elapsed (hh:mm)", ("00:00", "26:30"), "15 10:30:00"),
        ("Elapsed", ("0 days 00:00:00", "1 days 01:30:00"), "15 09:30:00"),
        ("Elapsed", ("00:00:00", "1.01:30:00"), "15 09:30:00"),
        ("Time (days)", ("0", "0.5"), "14 20:00:00"),
        ("Time (s)", ("0.5", "3,600.0"), "14 09:00:00"),
        ("t_min", ("0", "90"), "14 09:30:00"),
        ("Tiempo (minutos)", ("0", "90"), "14 09:30:00"),
        ("Время, ч", ("0", "2"), "14 10:00:00"),
        ("时间(秒)", ("0", "90"), "14 08:01:30"),
    ],
)
def test_elapsed_time_in_each_notation(reader, header, cells, time):
    read = reader.history(f"{header};feed\n{cells[0]};1\n{cells[1]};2\n", elapsed_from="2024-05-14 08:00")
    assert read.times[-1] == f"2024-05-{time}+02:00"


def test_a_number_above_the_times_is_no_offset(reader):
    assert reader.history(log("Channels,2,\nScan,Time,feed", "{n},{t},1", 1)).clock == ["12:00:00"]


def test_serial_days_under_sampled_and_reported(reader):
    read = reader.lab("Sample,Sampled,Reported,moisture\n45001,45218.5,45218.53125,12\n45002,45218.5625,45218.625,13\n")
    assert read.results[1] == ("moisture", "2023-10-19 13:30", "2023-10-19 15:00", 13)


def test_a_semicolon_before_the_milliseconds_is_no_separator(reader):
    read = reader.history(
        "Header:,Date,Time,feed\nData,10/19/2023,12:00:00;250,1.5\nData,10/19/2023,12:01:00;250,2.5\n"
    )
    assert (read.clock, read.readings[1]) == (["12:00:00.250000", "12:01:00.250000"], [1.5, 2.5])
    assert reader.history(log("time;feed", "{t};120,5", 1)).readings[1] == [120.5]


@pytest.mark.parametrize("hours", [36, 60])
def test_a_workbooks_durations_run_past_a_day(reader, hours):
    book = reader.workbook(Run=[["Elapsed", "feed"], *([timedelta(hours=n), n] for n in range(0, hours, 6))])
    read = reader.history(book, elapsed_from="2024-05-14 00:00")
    assert read.times[3:6] == [f"2024-05-{time}:00:00+02:00" for time in ("14 18", "15 00", "15 06")]
    assert read.readings[1] == list(range(0, hours, 6))


def test_a_workbooks_times_of_day_may_be_filled_down_past_midnight(reader):
    rows = ([date(2024, 5, 14 + hour // 24), timedelta(hours=hour), hour] for hour in (23, 25, 49))
    read = reader.history(reader.workbook(Log=[["Date", "Time", "feed"], *rows]))
    assert [time[8:16] for time in read.times] == ["14 23:00", "15 01:00", "16 01:00"]


def test_unix_times_in_a_later_column(reader):
    assert reader.history("id,feed,created_at\n1,5,1697709600\n2,6,1697709660\n").clock == ["12:00:00", "12:01:00"]


@pytest.mark.parametrize("cell", ["2023:10:19 12:05:00", "[2023-10-19 12:05:00]", "2023/10/19 12:5"])
def test_times_as_home_made_loggers_write_them(reader, cell):
    assert reader.history(f"time,feed\n{cell},1\n").times == ["2023-10-19 12:05:00+02:00"]


def test_a_files_name_gives_the_date_as_the_refusal_suggests(reader, tmp_path):
    with pytest.raises(Refused, match="a name such as log_2024-01-31"):
        reader.history(file := "time,feed\n12:05:00,1\n")
    for name in ("log_2023-10-19.csv", "log_2023_10_19.csv"):
        (tmp_path / name).write_text(file)
        assert reader.history(tmp_path / name).times == ["2023-10-19 12:05:00+02:00"]


def test_a_start_in_the_repeated_hour_needs_its_offset(reader):
    file = "Time (min),feed\n0,1\n1,2\n"
    with pytest.raises(Refused, match="add its offset"):
        reader.history(file, elapsed_from="2023-10-29 02:30")
    for options in (
        {"elapsed_from": "2023-10-29 02:30+01:00"},
        {"elapsed_from": "2023-10-29 02:30", "file_timezone": "UTC+1"},
    ):
        assert reader.history(file, **options).times[0] == "2023-10-29 02:30:00+01:00"
