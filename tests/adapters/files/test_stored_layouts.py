"""`init` writes the files' layout into `site.yaml`, and later files of that kind are read by it."""

import pytest
import yaml

from dryframe.adapters.files import Options
from dryframe.adapters.files.drafting.draft import draft_site
from dryframe.adapters.files.drafting.site_text import StatedFacts, write_site
from dryframe.engine import Site
from dryframe.ontology.refusal import Refused
from tests.adapters.files.file_fixture import FileFixture
from tests.support.plant import dryframe

HEADER = "Zeit;Temp [°F];Düse [kg/h];Status"
FIRST = f"Trockner\n{HEADER}\n19/10/2023 12:00;76,5;1200,5;OK\n19/10/2023 12:01;77,5;1210;OK\n"
LATER = f"{HEADER}\n03/04/2024 12:00;70;1,234;OK\n"


def drafted_site(folder, history, lab=(), **options):
    """Write a site that is drafted from files, and return its plan."""
    paths = FileFixture(folder).paths([*history, *lab])
    stated = StatedFacts(timezone="Europe/Berlin")
    write_site(folder, draft_site(paths[: len(history)], paths[len(history) :], stated, Options(**options)))
    with Site(folder) as site:
        return site.plan("dryer")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The folder and the plan of a site whose logger keeps UTC."""
    folder = tmp_path_factory.mktemp("site")
    return folder, drafted_site(folder, [FIRST.encode("cp1252")], file_timezone="UTC", encoding="cp1252")


def test_init_writes_what_it_settled_on(site):
    assert yaml.safe_load((site[0] / "site.yaml").read_bytes())["dryers"]["dryer"]["files"] == {
        "history": {
            "headers": HEADER.split(";"),
            "times_like": "19/10/2023 12:00",
            "encoding": "cp1252",
            "separator": "semicolon",
            "header_row": 2,
            "time_column": "Zeit",
            "date_order": "dmy",
            "decimal": "comma",
            "role": ["Status=quality"],
            "file_timezone": "UTC",
        }
    }


@pytest.mark.parametrize(
    ("file", "time", "flow"),
    [
        (LATER.encode("cp1252"), "2024-04-03 14:00", 1.234),
        (LATER, "2024-04-03 14:00", 1.234),
        (f"One\nTwo\nThree\n{LATER}".encode("utf-16"), "2024-04-03 14:00", 1.234),
        (LATER.replace("Status", "Status;New").replace("OK", "OK;1"), "2024-04-03 14:00", 1.234),
        (LATER + "03/13/2024 12:00;70.5;1;OK\n", "2024-03-04 13:00", 1234),
        (LATER.replace("12:00", "22:00") + "03/05/2024 00:00;70;1;OK\n", "2024-03-04 23:00", 1.234),
        (f"{HEADER}\n2024-04-03T12:00:00+02:00;70;1.5;OK\n", "2024-04-03 12:00", 1.5),
        ("Stamp,Temp,Düse\n2024-04-03 12:00,70,1.234\n", "2024-04-03 12:00", 1.234),
    ],
    ids=["alike", "UTF-8", "titles", "a new column", "month first", "through midnight", "ISO", "other headers"],
)
def test_a_later_file_is_read_by_the_layout_as_far_as_it_fits(site, reader, file, time, flow):
    read = reader.history(file, plan=site[1])
    assert (read.times[0][:16], read.readings[1][0]) == (time, flow)
    assert "file_timezone" in read.notes


def test_a_file_that_was_saved_another_way_does_not_inherit_the_notation(site, reader):
    book = reader.workbook(Log=[HEADER.split(";"), ["2024-04-03 12:00", 70, 1.234, "OK"]])
    read = reader.history(book, plan=site[1])
    assert (read.clock, read.readings[1]) == (["14:00:00"], [1.234])
    for file in (LATER.replace("1,234", "1").replace(";", ","), LATER.replace("12:00", "12:00 PM")):
        with pytest.raises(Refused, match="--date-order"):
            reader.history(file, plan=site[1])


def test_options_go_ahead_of_the_layout(site, reader):
    read = reader.history(LATER, plan=site[1], date_order="mdy", decimal="point", file_timezone="UTC+1")
    assert (read.times, read.readings[1]) == (["2024-03-04 12:00:00+01:00"], [1234])


def test_each_kind_of_file_has_its_own_layout(tmp_path, reader):
    history = ["time,a\n10/19/2023 12:00,1\n10/19/2023 12:01,2\n", "time,b\n19/10/2023 12:00,1\n19/10/2023 12:01,2\n"]
    lab = "Sampled,Point,Moisture\n19/10/2023 12:00,Cooler,14\n19/10/2023 12:00,Silo,13\n"
    plan = drafted_site(tmp_path, history, [lab], only=(("Point", "Cooler"),))
    read = reader.history("time,a\n04/03/2024 12:00,5\n", "time,b\n03/04/2024 12:00,6\n", plan=plan)
    assert (read.times, read.readings) == (["2024-04-03 12:00:00+02:00"], [[5], [6]])
    later = reader.lab(lab.replace("19/10", "03/04"), plan=plan)
    assert later.results == [("moisture", "2023-04-03 12:00", "2023-04-03 12:00", 14)]


def test_a_layout_is_a_setting_that_commands_and_python_use(tmp_path):
    drafted_site(tmp_path, [FIRST])
    (later := tmp_path / "later.csv").write_text(LATER, "utf-8")
    text = (tmp_path / "site.yaml").read_text("utf-8")
    assert dryframe(tmp_path, "estimate", "dryer", later, "--json").json()["estimates"] == 1
    with Site(tmp_path) as site:
        plans = site.store.plans()
        assert site.check("dryer", later).samples == 1
        (tmp_path / "site.yaml").write_text(text.replace("date_order:", "dateorder:"), "utf-8")
        assert site.store.is_current()
        with pytest.raises(Refused, match=r"at dryers\.dryer\.files\.history: There is no option dateorder"):
            site.check("dryer", later)
        assert site.store.plans() == plans
