"""Columns that say whose a reading is, or how good, are never passed over."""

import zipfile

import pytest

from dryframe.ontology.refusal import Refused
from tests.adapters.files.file_fixture import drafted, log


def by_signal(reader, *files):
    """Draft a site from files, and return each signal's last reading."""
    plan, block = drafted(reader.paths(files))
    return {signal.name: row[-1] for signal, row in zip(plan.signals, block.readings.tolist(), strict=True)}


def test_two_columns_may_tell_a_rows_sensor(reader):
    rows = "{t},A,in,7{n}.5\n{t},A,out,4{n}.5\n{t},B,in,8{n}.5\n{t},B,out,3{n}.5"
    read = by_signal(reader, log("time,device,channel,temp", rows))
    assert read == {"a_in_temp": 75.5, "a_out_temp": 45.5, "b_in_temp": 85.5, "b_out_temp": 35.5}


def test_numbered_probes_that_take_turns_are_kept_apart(reader):
    rows = (f"2023-10-19 12:{n:02}:00,{1 + n % 2},{(70, 40)[n % 2]}" for n in range(20))
    assert sorted(by_signal(reader, "\n".join(["time,probe,temp", *rows])).values()) == [40, 70]


def test_headers_that_differ_only_in_case_are_two_sensors(reader):
    assert sorted(by_signal(reader, log("time,Temp,temp", "{t},7{n}.5,4{n}.5")).values()) == [45.5, 75.5]


def test_files_of_two_sensors_whose_names_differ_only_in_a_date_are_refused(reader, tmp_path):
    (one := tmp_path / "log_2023-10-19.csv").write_text(log("time,feed", "{t},1{n}"))
    (other := tmp_path / "log_2023-10-20.csv").write_text(log("time,feed", "{t},9{n}"))
    with pytest.raises(Refused, match="put each sensor's name into that of its file"):
        reader.history(one, other)


def test_tables_side_by_side_keep_their_own_times(reader):
    file = "Date,Time,hot_air,Date,Time,feed\n"
    file += "".join(f"2023-10-19,12:0{n}:00,7{n},2023-10-19,12:0{n + 1}:00,{n}\n" for n in range(3))
    read = reader.history(file)
    assert [row[read.clock.index("12:01:00")] for row in read.readings] == [71, 0]


@pytest.mark.parametrize("header", ["TT-101 SV", "TT-101 (OP)", "TT-101 - Deviation", "TT-101 (Setpoint)"])
def test_a_controllers_other_values_are_not_the_reading(reader, header):
    assert reader.history(log(f"time,{header},feed", "{t},80,1", 1)).readings == [[None], [1]]


@pytest.mark.parametrize("header", ["TT-101.Q", "Quality (TT-101)", "Status TT-101", "TT-101 Quality"])
def test_a_quality_column_applies_to_the_tag_that_it_names(reader, header):
    file = log(f"time,TT-101 Hot air,feed,{header}", "{t},7{n},{n},Good", 3).replace("2,Good", "2,Bad")
    assert reader.history(file).readings == [[70, 71, None], [0, 1, 2]]


@pytest.mark.parametrize("word", ["Disconnected", "Offline", "Over range", "Burnout"])
def test_a_rows_status_may_name_a_sensors_fault(reader, word):
    file = log("time,hot_air,feed,Status", "{t},7{n},{n},OK", 3).replace("2,OK", f"2,{word}")
    assert reader.history(file).readings[0] == [70, 71, None]


def test_a_result_below_a_limit_is_missing_where_the_sign_has_a_column(reader):
    file = log("time,Qualifier,moisture", "{t},=,1{n}.5", 3).replace("=,12.5", "<,0.5")
    assert reader.lab(file).values == [10.5, 11.5]


def test_a_labs_blanks_are_no_samples_of_the_product(reader):
    file = log("time,Type,moisture", "{t},Product,1{n}.5", 3).replace("Product,11.5", "Blank,0.1")
    assert reader.lab(file).values == [10.5, 12.5]


def test_an_archives_list_of_alarms_is_left_out(reader, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w") as archive:
        archive.writestr("trend.csv", log("time,feed", "{t},{n}", 2))
        archive.writestr("alarm_log.csv", log("time,tag,value", "{t},FT-201,999", 1, second=30))
    read = reader.history(path)
    assert (read.readings[1], '"alarm_log.csv"' in read.notes) == ([0, 1], True)


def test_a_sign_may_stand_apart_from_its_figures(reader):
    assert reader.history("time,hot_air\n2023-10-19 12:00,-  5.5\n2023-10-19 12:01,+  1.5\n").readings[0] == [-5.5, 1.5]


@pytest.mark.parametrize("header", ["zone", "Tray No", "Sensor number"])
def test_numbered_places_that_take_turns_are_kept_apart_though_they_read_alike(reader, header):
    rows = (f"2023-10-19 12:{n:02}:00,{1 + n % 2},70.{n:02}" for n in range(20))
    assert sorted(by_signal(reader, "\n".join([f"time,{header},temp", *rows])).values()) == [70.18, 70.19]


@pytest.mark.parametrize("header", ["Sensor quality", "Reading status"])
def test_a_quality_column_may_speak_of_any_reading(reader, header):
    file = log(f"time,hot_air,{header}", "{t},7{n},Good", 3).replace("2,Good", "2,Bad")
    assert reader.history(file).readings[0] == [70, 71, None]


def test_a_labs_samples_from_two_places_are_not_pooled(reader):
    file = log("time,Sample,moisture", "{t},Silo 3,22.{n}\n{t}.5,Cooler,13.{n}")
    with pytest.raises(Refused, match='"Sample" has "Silo 3", "Cooler"'):
        reader.lab(file)
    assert reader.lab(file, only=(("Sample", "Cooler"),)).values == [13, 13.1, 13.2, 13.3, 13.4, 13.5]
    assert len(reader.lab(file.replace(",22.", ",13.")).values) == 12


def test_a_databases_printed_answer_is_split_at_its_dashes(reader):
    header = "DateTime            TagName  Unit Value\n------------------- -------- ---- -----"
    read = reader.history(log(header, "{t} Hot air  °C    7{n}.5", 2) + "\n(2 rows affected)\n")
    assert read.readings[0] == [70.5, 71.5]


def test_the_state_of_a_machine_is_a_signal(reader):
    file = log("time,Heater,Heater status,Fan status", "{t},7{n}.5,ON,1").replace("75.5,ON,1", "75.5,OFF,0")
    assert by_signal(reader, file) == {"heater": 75.5, "heater_status": 0, "fan_status": 0}


def in_spells(header, names):
    """Return a log in which two names have ten minutes each in turn, the one at 70 degrees and the other at 40."""
    rows = (f"2023-10-19 12:{n:02}:00,{names[n // 10 % 2]},{(70, 40)[n // 10 % 2]}.{n:02}" for n in range(60))
    return "\n".join([f"time,{header},temp", *rows])


@pytest.mark.parametrize(
    ("header", "names"), [("Machine", "AB"), ("MAC address", "AB"), ("unitId", "AB"), ("Kiln No", "12")]
)
def test_sensors_that_log_in_spells_are_kept_apart(reader, header, names):
    _, block = drafted(reader.paths([in_spells(header, names)]))
    assert block.readings[:, 10].tolist() == [70.09, 40.10]


def test_a_recipes_phases_are_no_sensors(reader):
    assert by_signal(reader, in_spells("Phase", ("Heat", "Cool"))) == {"temp": 40.59}


def test_numbered_dryers_are_not_pooled(reader):
    with pytest.raises(Refused, match='--only "Dryer_ID=1"'):
        by_signal(reader, in_spells("Dryer_ID", "12"))


def test_whole_numbers_under_a_word_that_ends_in_id_are_readings(reader):
    rows = (f"2023-10-19 12:{n:02}:00,{40 + n % 3},70.{n:02}" for n in range(30))
    assert by_signal(reader, "\n".join(["time,Humid,temp", *rows])) == {"humid": 42, "temp": 70.29}
