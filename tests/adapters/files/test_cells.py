"""Numbers, units, quality codes and labels in a file's cells."""

import pytest

from dryframe.ontology.refusal import Refused
from tests.adapters.files.file_fixture import plan_of


def log(header, *rows, separator=";"):
    """Return a file with a row a minute."""
    return "\n".join(
        [f"time{separator}{header}", *(f"2023-10-19 12:{n:02}:00{separator}{r}" for n, r in enumerate(rows))]
    )


@pytest.mark.parametrize(
    ("file", "feed"),
    [
        (log("feed", "1,234", "12,5"), [1.234, 12.5]),
        (log("feed", "1,234", "1,234.5"), [1234, 1234.5]),
        (log("feed", "1.234", "1.234.567"), [1234, 1234567]),
        (log("feed;hot_air", "1.234;76,5"), [1234]),
        (log("feed", "14,5", "14.5", "−3", "1'234.5", "1,5e3", "'12"), [14.5, 14.5, -3, 1234.5, 1500, 12]),
        (log("feed", "1.234", separator=","), [1.234]),
        (log("feed", "1,2 t/h", "5 kg/h", "7 maybe", "<5", "1-2", "1 2", "inf"), [1200, 5, *[None] * 5]),
        (log("feed", *["1"] * 59, "1,234") + "\n2023-10-19 13:00:00;0,5", [*[1] * 59, 1.234, 0.5]),
    ],
)
def test_numbers_are_read_in_each_notation(reader, file, feed):
    assert reader.history(file).readings[1] == feed


@pytest.mark.parametrize(
    "file", [log("feed", "1,234", "987"), log("feed", '"1,234"', separator=","), log("feed", "1.234")]
)
def test_a_number_that_could_be_two_is_refused_with_the_setting(reader, file):
    with pytest.raises(Refused, match=r"row 2.*1.234.*--decimal comma or --decimal point"):
        reader.history(file)
    values = {reader.history(file, decimal=mark).readings[1][0] for mark in ("comma", "point")}
    assert values == {1.234, 1234}


def test_a_signals_limits_settle_its_decimal_mark(reader):
    assert reader.history(log("hot_air", "76,125")).readings[0] == [76.125]


def test_unreadable_cells_are_counted_and_shown(reader):
    notes = reader.history(log("feed;spare", "Bad;1", "Bad;1", ";1", "\x1b[2J;1")).notes
    assert "No column for hot_air" in notes
    assert 'Columns not used: "spare"' in notes
    assert '3 cells held no number and were taken as missing: "Bad" (feed, export1.csv, row 2), "[2J"' in notes


def test_a_state_may_be_a_word_but_a_temperature_is_never_off(reader):
    plan = plan_of({"burner": {"unit": "one"}, "hot_air": {"unit": "degC"}})
    assert reader.history(log("burner;hot_air", "On;Off", "FALSE;5"), plan=plan).readings == [[1, 0], [None, 5]]


@pytest.mark.parametrize(
    "header",
    ["hot_air [°F]", "Hot air (degF)", "hot_air, °F", "hot_air °F", "hot_air_degF", "TT-101 in °F", "hot_air\n;°F"],
)
def test_a_headers_unit_is_converted(reader, header):
    read = reader.history(log(header, "212"))
    assert read.readings[0] == [pytest.approx(100)]
    assert "hot_air was converted" in read.notes


@pytest.mark.parametrize("tag", ["Air, inlet", "Air (inlet)"])
def test_a_tag_may_itself_end_as_a_unit_does(reader, tag):
    plan = plan_of({"hot_air": {"unit": "degC", "tag": tag}})
    read = reader.history(log(f"{tag.replace('in', 'out')} [°C];{tag} [°C]", "30;90"), plan=plan)
    assert read.readings == [[90]]
    assert "no known unit" not in read.notes


def test_units_in_a_legend_above_the_table(reader):
    legend = "Tag;Description;Unit\nTT-101;Air;DEG F\nFT-201;Wet feed;T/H\n\n"
    assert reader.history(legend + log("TT-101;FT-201", "212;1,5")).readings == [[pytest.approx(100)], [1500]]


def test_a_unit_column_is_converted_row_by_row(reader):
    read = reader.history(log("tag;value;unit", "feed;1,5;t/h", "feed;900;kg/h"))
    assert read.readings[1] == pytest.approx([1500, 900])


def test_a_headers_moisture_basis_is_converted(reader):
    assert reader.lab(log("Moisture (% d.b.)", "25")).values == [pytest.approx(20)]
    assert reader.lab(log("Moisture [kg/kg db]", "0,25")).values == [pytest.approx(20)]
    assert reader.lab(log("Moisture % w.b.", "25")).values == [25]


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (log("feed [m3/h]", "1"), "cannot be converted to feed's unit"),
        (log("feed [bushel/h]", "1"), "cannot be converted"),
        (log("hot_air [bar]", "1"), "cannot be converted"),
        (log("feed;feed", "1;2"), "column 2 and .* column 3 could each be feed"),
        (log("A/TT-101;B/TT-101", "1;2"), "could each be hot_air"),
        (log("hot_air setpoint;hot_air (SP);TT-101.SP;TT-1011;hot_air_valve", "1;2;3;4;5"), "has no signal of north"),
        (log("moisture", "14.2"), "has no signal of north.*may have been swapped"),
        (log("hot_air,feed", "76,5,1200", separator=","), "row 2 has 4 cells.*semicolons"),
        (log("feed,remark", "76.5,", "76,5,", "76.5,", separator=","), "row 3 has 4 cells"),
        (log("feed;remark", '1;"open', "2;", "3;"), "row 2: a quotation mark"),
        (log("hot_air;feed", "1;2") + "\ntime;feed;hot_air\n2023-10-19 13:00:00;2;1", "row 3: a second header"),
        (log("tag;value;quality", "feed;1;3", "feed;2;4"), "--good-quality"),
        ("2023-10-19 12:00:00,1,2\n2023-10-19 12:00:30,1,2\n", "no header"),
        (log("feed", "1") + "\ntime;other\n2023-10-19 13:00:00;2", "row 3: a second header"),
        ("Tag: feed\n" + log("value", "1") + "\nTag: other\ntime;value\n2023-10-19 13:00:00;2", "second table"),
        (log("tag;value;quality", "feed;1;24", "feed;1;24"), "--good-quality"),
        ("Date;;time;\n2023-10-19 12:00;1;2023-10-19 12:00;2\n", "has no signal"),
        ("time,feed\n", "no row with a time"),
        ("", "empty"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"PAR1 cut short", "damaged"),
        (b"\x1f\x8b\x08", "unpack it"),
        (bytes(range(256)) * 9, "not text|no row"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(reader, file, cause):
    with pytest.raises(Refused, match=cause):
        reader.history(file)


def test_a_plain_bar_says_nothing_of_gauge_or_absolute(reader):
    with pytest.raises(Refused, match="gauge or absolute"):
        reader.history(log("steam [bar]", "5"), plan=plan_of({"steam": {"unit": "barg"}}))


def test_quality_codes_can_be_named(reader):
    file = log("tag;value;quality", "feed;1;3", "feed;2;4")
    assert reader.history(file, good_quality=("4",)).readings[1] == [None, 2]


def test_a_rows_status_is_not_taken_for_a_quality_code(reader):
    file = log("hot_air;feed;status", "1;2;Running", "3;4;0", "5;6;1", "7;8;Bad")
    assert reader.history(file).readings == [[1, 3, 5, None], [2, 4, 6, None]]


def test_a_row_that_a_power_cut_ended_loses_its_last_cell(reader):
    read = reader.history(log("feed;hot_air;spare", "1200;76;0", "1200;76;0", "1200;7"))
    assert read.readings == [[76, 76, None], [1200] * 3]
    assert "1 row ended early" in read.notes


def test_an_unquoted_comma_in_a_last_remark_moves_nothing(reader):
    assert reader.history(log("feed,remark", "1.5,wet, cold", '2.5,a 2" pipe', separator=",")).readings[1] == [1.5, 2.5]


def test_a_dash_for_a_unit_is_a_fraction_only_if_the_numbers_are(reader):
    assert reader.lab(log("moisture\n;-", "14,5")).values == [14.5]
    assert reader.lab(log("moisture [-]", "0,145")).values == [pytest.approx(14.5)]


def test_a_workbooks_error_cells_are_reported(reader):
    rows = [["time", "moisture"], ["2023-10-19 08:00", "#DIV/0!"], ["2023-10-19 09:00", 14]]
    assert "1 cell held a formula's error" in reader.lab(reader.workbook(Lab=rows)).notes


def test_a_label_typed_another_way_or_written_once_begins_no_batch(reader):
    assert reader.history(log("batch;feed", "Ré-1;1", "RE\u0301-1.;1", "Ｒé-1;1")).spans == [(0, None, "Ré-1")]
    read = reader.history(log("batch;feed", "A;1", ";1", ";1", "B;1", ";1"))
    assert read.spans == [(0, None, "A"), (3, None, "B")]


def test_materials_and_batches_are_read_as_labels(reader):
    read = reader.history(log("Material;Charge;feed", "Oats;007;1", "Oats;007;1", ";008;1"))
    assert read.spans == [(0, "Oats", "007"), (2, None, "008")]
