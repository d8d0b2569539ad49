"""A unit or a moisture basis is applied wherever a file states it, and one that cannot be read refuses the file."""

import pytest

from dryframe.ontology.refusal import Refused
from tests.adapters.files.file_fixture import drafted, log


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time,TT-101 (0-300 °F)", "{t},212"),
        ('time,"TT-101 (burner outlet, °F)"', "{t},212"),
        ("time,TT-101 Units: degF", "{t},212"),
        ("time,TT-101,feed,Temp unit", "{t},212,5,F"),
        ("time,TT-101,Remark,Unit", "{t},212,none,°F"),
        ("Temperature unit: F\ntime,TT-101", "{t},212"),
        ("Temperatures in Fahrenheit\ntime,TT-101", "{t},212"),
        ("Unit,°F\n\ntime,TT-101", "{t},212"),
        ("TT-101: hot air in °F\ntime,TT-101", "{t},212"),
        ("Pen,1,TT-101,°F\n\ntime,TT-101", "{t},212"),
        ("time,tag,value,EngUnit", "{t},TT-101,212,degF"),
        ("time,tag,value,Scale", "{t},TT-101,212,°F"),
        ("time,tag,Value °F", "{t},TT-101,212"),
    ],
)
def test_fahrenheit_is_found_wherever_it_is_stated(reader, header, row):
    assert reader.history(log(header, row)).readings[0] == pytest.approx([100] * 6)


@pytest.mark.parametrize("header", ["FT-201 Feed t/h", "FT-201 (wet feed to the dryer t/h)", "FT-201 Feed tph"])
def test_a_rate_after_a_description_is_converted(reader, header):
    assert reader.history(log(f"time,{header}", "{t},2", 1)).readings[1] == [2000]


@pytest.mark.parametrize("header", ["FT-201 (bph)", "FT-201 (sacks per hour)", "FT-201 (x10)", "TT-101 (counts)"])
def test_what_can_only_be_a_unit_is_not_taken_for_a_description(reader, header):
    with pytest.raises(Refused, match=r"no known unit|cannot be converted"):
        reader.history(log(f"time,{header}", "{t},2"))


def test_in_after_a_temperature_is_the_inlet_and_no_inches(reader):
    assert reader.history(log("time,Hot air (in)", "{t},70", 1)).readings[0] == [70]


def test_a_second_table_in_other_units_is_refused(reader):
    file = log("time,TT-101\n,°C", "{t},70") + log("time,TT-101\n,°F", "{t},158").replace(" 12:", " 13:")
    with pytest.raises(Refused, match='a second header has "°F"'):
        reader.history(file)


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("Moisture (% d. b.)", 25),
        ("Moisture (% dwb)", 25),
        ("Moisture (% dry weight)", 25),
        ("Moisture (% b.s.)", 25),
        ("Moisture (kg water/kg dry solids)", 0.25),
        ("Moisture (g/kg DM)", 250),
        ("Moisture (% DM)", 80),
    ],
)
def test_a_quarter_of_the_dry_mass_is_a_fifth_of_the_wet(reader, header, cell):
    assert reader.lab(log(f"time,{header}", f"{{t}},{cell}", 1)).values == [pytest.approx(20)]


def test_a_column_of_other_bases_is_refused_until_it_is_ignored(reader):
    file = log("time,moisture,Basis", "{t},25,dry", 1)
    with pytest.raises(Refused, match='--role "Basis=ignore"'):
        reader.lab(file)
    assert reader.lab(file, role=(("Basis", "ignore"),)).values == [25]
    assert reader.lab(file.replace("dry", "wet")).values == [25]


@pytest.mark.parametrize(("unit", "cell"), [("%DC", 80), ("%AM", 25)])
def test_a_moisture_analysers_dry_content_and_dry_basis(reader, unit, cell):
    assert reader.lab(log("time,moisture,Unit", f"{{t}},{cell},{unit}", 1)).values == [pytest.approx(20)]


def test_a_channels_column_of_units_is_not_passed_over(reader):
    file = log("time,TT-101_Value,TT-101_Unit,feed", "{t},212,DEGREE F,1", 1)
    assert reader.history(file).readings[0] == [pytest.approx(100)]


@pytest.mark.parametrize(
    ("header", "units"),
    [
        ("temp_f,TempF2", ["degF", "degC"]),
        ("OutTempF,Temp inlet F", ["degF", "degF"]),
        ("Temp - F,Temp2 (f)", ["degF", "degF"]),
        ("Air (F°),Bed (* F)", ["degF", "degF"]),
        ("Temp E,Temp F", ["degC", "degC"]),
        ("flow_kg_h,T / K", ["kg/h", "K"]),
    ],
)
def test_a_site_is_drafted_with_the_unit_that_ends_a_name(reader, header, units):
    plan, block = drafted(reader.paths([log(f"time,{header}", "{t},7{n}.5,4{n}.5")]))
    assert ([signal.unit for signal in plan.signals], block.readings[:, 0].tolist()) == (units, [70.5, 40.5])


def test_a_site_is_drafted_with_the_unit_that_ends_each_cell(reader):
    plan, block = drafted(reader.paths([log("time,Air,Load,Code", "{t},7{n}.5*F,4{n}.5kg,3A")]))
    assert ([signal.unit for signal in plan.signals], block.readings[:, 0].tolist()) == (["degF", "kg"], [70.5, 40.5])
