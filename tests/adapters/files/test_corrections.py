"""Drafting with a person's corrections, guessing what each file holds, and editing the site that results."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from dryframe.adapters.files import Options
from dryframe.adapters.files.drafting.corrections import ColumnCorrection, Corrections, RunningCondition
from dryframe.adapters.files.drafting.draft import draft_site
from dryframe.adapters.files.drafting.file_kinds import guess_kinds
from dryframe.adapters.files.drafting.new_dryer import AddedDraft, add_draft, joining
from dryframe.adapters.files.drafting.new_site import create_site_file, empty_site_text, is_free
from dryframe.adapters.files.drafting.product_limits import limits_stamp, set_limits
from dryframe.adapters.files.drafting.review import review
from dryframe.adapters.files.drafting.site_editing import SiteText
from dryframe.adapters.files.drafting.site_text import StatedFacts
from dryframe.engine import Site
from dryframe.kb.schema.limits import StatedLimit
from dryframe.ontology.refusal import Refused
from tests.support.plant import dryframe

STATED = StatedFacts(dryer="north", timezone="Europe/Berlin")
LIMIT = StatedLimit(unit="percent", basis="wet", max=14.0)


def table(path, header, cells, rows=60, step=1):
    lines = (f"2024-03-14 10:{row:02}:00,{cells(row)}" for row in range(0, rows, step))
    path.write_text("\n".join([header, *lines]))
    return path


@pytest.fixture
def files(tmp_path):
    history = table(
        tmp_path / "a.csv", "Time,Air [°F],Fan,Run", lambda n: f"{212 - n * 1.8:.1f},{n % 7}.5,{7 + n // 30}"
    )
    return [history], [table(tmp_path / "b.csv", "Time,Moisture,Ash", lambda n: f"{14 + n / 100},1.{n}", step=10)]


def drafted(files, stated=STATED, running=None, **columns):
    corrections = Corrections(
        columns={key: ColumnCorrection(**value) for key, value in columns.items()}, running=running
    )
    return draft_site(*files, stated, Options(), corrections)


def dryer_of(draft):
    return yaml.safe_load(draft.text())["dryers"][draft.dryer]


def test_corrections_go_ahead_of_guesses_and_lose_their_marks(files):
    draft = drafted(
        files,
        running=RunningCondition(header="Air", threshold=50),
        Air={"name": "hot_air", "unit": "degC"},
        Fan={"unit": "Hz"},
        Run={"role": "unused"},
        Moisture={"unit": "percent", "basis": "dry"},
        Ash={"role": "lab_signal", "unit": "percent"},
    )
    dryer = dryer_of(draft)
    assert {name: signal["unit"] for name, signal in dryer["signals"].items()} == {
        "hot_air": "degC",
        "fan": "Hz",
        "ash": "percent",
    }
    assert (dryer["outputs"]["moisture"]["basis"], dryer["running"]) == ("dry", "hot_air > 50")
    assert (draft.signals[0].seen, draft.running_share) == (pytest.approx((41, 100)), pytest.approx(50 / 60, abs=0.02))
    assert not draft.guesses
    roles = {column.header: column.role for column in review(draft, *files, Options()).columns}
    assert roles == {
        "Moisture": "output",
        "Air": "sensor",
        "Fan": "sensor",
        "Ash": "lab_signal",
        "Run": "unused",
        "Time": "time",
    }


def test_another_lab_column_can_be_the_moisture_but_one_must_be_left(files):
    outputs = dryer_of(drafted(files, Moisture={"role": "unused"}, Ash={"role": "output", "basis": "wet"}))["outputs"]
    assert outputs == {"moisture": {"unit": "percent", "basis": "wet", "tag": "Ash"}}
    with pytest.raises(Refused, match="No column is left to estimate"):
        drafted(files, Moisture={"role": "unused"})


@pytest.mark.parametrize(
    ("header", "cells", "kind"),
    [
        ("Time,Air,Moisture", lambda n: f"{n}.5,{'' if n % 10 else 14.5}", "both"),
        ("Time,Air,Moisture", lambda n: f"{n}.5,14.{n}", "both"),
        ("Time,Air,Inlet moisture", lambda n: f"{n}.5,24.{n}", "history"),
    ],
)
def test_one_file_is_told_from_its_columns(tmp_path, header, cells, kind):
    path = table(tmp_path / "export.csv", header, cells)
    assert guess_kinds([path], Options()) == [kind]
    draft = draft_site([path], [path], STATED, Options())
    assert [series.header for series in draft.signals] == header.split(",")[1 : 2 if kind == "both" else 3]
    assert bool(draft.results) == (kind == "both")


def test_several_files_are_told_by_their_columns_and_lengths(tmp_path, files):
    (history,), (lab,) = files
    unnamed = table(tmp_path / "c.csv", "Time,y", lambda n: f"1.{n}", step=10)
    assert guess_kinds([lab, history], Options()) == ["lab", "history"]
    assert guess_kinds([history, unnamed], Options()) == ["history", "lab"]
    assert guess_kinds([history, unnamed, lab], Options()) == ["history", "history", "lab"]


def test_a_first_dryer_gives_the_file_of_init_and_can_be_redone_until_it_is_edited(tmp_path, files):
    dryframe(
        tmp_path / "init", "init", *files[0], "--lab", *files[1], "--dryer", "north", "--timezone", "Europe/Berlin"
    )
    path = create_site_file(tmp_path / "site", empty_site_text())
    with Site(path.parent) as site:
        add_draft(site, first := drafted(files, joining(site, STATED)))
        assert path.read_text("utf-8") == (tmp_path / "init/site.yaml").read_text("utf-8")
        assert set_limits(site, "north", {("Oats", "moisture"): LIMIT}, limits_stamp({}))
        assert not set_limits(site, "north", {("Oats", "moisture"): LIMIT}, limits_stamp({}))  # sent twice
        before = path.read_bytes()
        with pytest.raises(Refused, match="changed elsewhere"):
            set_limits(site, "north", {("Oats", "moisture"): None}, limits_stamp({}))
        impossible = StatedLimit(unit="percent", basis="wet", max=140)
        with pytest.raises(Refused, match=r"were not changed.*physically impossible"):
            set_limits(site, "north", {("Peas", "moisture"): impossible}, limits_stamp({"Oats": {"moisture": LIMIT}}))
        assert path.read_bytes() == before
        path.write_bytes(before + b"auto_adapt: false  # ours\n")
        earlier = AddedDraft("north", first.text())
        add_draft(site, second := drafted(files, joining(site, StatedFacts(dryer="south"), earlier)), earlier)
        assert {name: dryer.limits for name, dryer in site.store.declared_site().dryers.items()} == {
            "south": {"Oats": {"moisture": LIMIT}}
        }
        assert "auto_adapt: false  # ours" in path.read_text("utf-8")
        path.write_text(path.read_text("utf-8").replace("period: 1min", "period: 2min"), "utf-8")
        with pytest.raises(Refused, match="would undo that edit"):
            add_draft(site, second, AddedDraft("south", second.text()))


KEYS = st.sampled_from(["a", "b", "c: d", "é 1"])
NESTED = st.dictionaries(
    KEYS, st.dictionaries(KEYS, st.dictionaries(KEYS, st.just("x"), min_size=1), min_size=1), min_size=1
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(NESTED, st.tuples(KEYS, KEYS, KEYS), st.sampled_from([True, False, None]))
def test_an_entry_is_put_and_removed_in_any_layout_and_comments_stay(tmp_path_factory, data, keys, braces):
    folder = tmp_path_factory.mktemp("edit")
    body = yaml.safe_dump({"kept": "x", **data}, default_flow_style=braces, allow_unicode=True, width=40)
    (folder / "site.yaml").write_text(f"# first\n{body}# last\n", "utf-8")
    text = SiteText(folder)
    text.put(keys[:2], [f"'{keys[2]}': new"])
    data.setdefault(keys[0], {}).setdefault(keys[1], {})[keys[2]] = "new"
    assert yaml.safe_load(text.text) == {"kept": "x", **data}
    text.remove(keys)
    assert "new" not in text.text
    assert str(yaml.safe_load(text.text)).count("'x'") == 1 + sum(
        list(inner.values()).count("x") for outer in data.values() for inner in outer.values()
    )
    assert "# first" in text.text
    assert "# last" in text.text


def test_a_server_begins_no_site_where_one_has_gone_missing(tmp_path, monkeypatch):
    monkeypatch.delenv("DRYFRAME_DATABASE", raising=False)
    assert is_free(tmp_path)
    with pytest.raises(Refused, match="does not exist"):
        is_free(tmp_path / "mistyped")
    dryframe(tmp_path, "init")
    dryframe(tmp_path, "token", "create", "plc", "--role", "ppcs")
    (tmp_path / "site.yaml").rename(tmp_path / "away")
    assert not is_free(tmp_path)  # the journal has the site
    with pytest.raises(Refused, match="is gone: put it back from a backup, or from the last copy"):
        SiteText(tmp_path)
    for journal in tmp_path.glob("site.db*"):
        journal.unlink()
    with pytest.raises(Refused, match="has held a site"):
        is_free(tmp_path)
    (tmp_path / "away").rename(tmp_path / "site.yaml")
    assert not is_free(tmp_path)
