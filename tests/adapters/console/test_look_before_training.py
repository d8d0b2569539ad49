"""Looking at a history, leaving periods out, and the result of training. The dryer's moisture is 10 + a / 10."""

import re
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from dryframe.adapters.console.engineer import kept_history, left_out, tasks, uploads
from dryframe.adapters.files import Options
from dryframe.adapters.files.options import OPTIONS
from dryframe.engine.training.kept_reports import latest_report
from dryframe.kb.entries import Block
from dryframe.ontology.refusal import Refused
from tests.adapters.console.test_engineer import press
from tests.support.plant import make_site, site_data
from tests.support.server import served

START, ROWS, HOUR = datetime(2024, 3, 4, tzinfo=UTC), 2400, 3600 * 10**6  # 20 hours
FIRST = round(START.timestamp()) * 10**6


def quiet(*_):
    pass


def write_files(folder):
    """The lab reads 3 too high from 08:00 to 12:00. `b` has one peak and one impossible reading; 15:00 has no rows."""
    rng = np.random.default_rng(0)
    a, b, c = 50 + 15 * np.sin(np.arange(ROWS) / 37), rng.normal(20, 1, ROWS), rng.normal(20, 1, ROWS)
    b[300], b[700], c[900:1140] = 24.5, -999, np.nan
    times = [(START + timedelta(seconds=30 * row)).isoformat() for row in range(ROWS)]
    rows = [row for row in range(ROWS) if not 1800 <= row < 1920]
    lab = 10 + a / 10 + rng.normal(0, 0.05, ROWS) + 3 * (np.arange(ROWS) // 480 == 2)
    lines = (f"{times[row]},{a[row]:.2f},{b[row]:.2f},{c[row]:.2f}\n".replace("nan", "") for row in rows)
    (folder / "history.csv").write_text("time,a,b,c\n" + "".join(lines))
    (folder / "lab.csv").write_text(
        "time,moisture\n" + "".join(f"{times[row]},{lab[row]:.2f}\n" for row in rows[12::24])
    )
    return uploads.DataFileSet([folder / "history.csv"], [folder / "lab.csv"], Options())


@pytest.fixture
def site(tmp_path):
    return make_site(tmp_path / "site", data=site_data() | {"timezone": "Europe/Tallinn"})


@pytest.fixture
def kept(site, tmp_path):
    kept_history.prepare(site, "north", write_files(tmp_path), quiet)
    return uploads.kept(site.store.folder, "north")


def drawn(page):
    page.locator(".plot[data-drawn]").wait_for()


def place(page, hours, top=60):
    """Where the whole history's trends show a time."""
    page.locator(".overlay").scroll_into_view_if_needed()
    box = page.locator(".overlay").bounding_box()
    return box["x"] + box["width"] * hours / 20, max(box["y"], 200) + top


def test_periods_are_left_out_by_mouse_finger_and_keyboard_and_the_result_outlasts_a_restart(site, tmp_path, tab):
    files = write_files(tmp_path)
    with served(site) as server:
        page = tab.log_in(site, server.url, "engineer")
        listed = page.locator(".left-out li")
        tab.open("/training")
        page.get_by_label("History files").set_input_files(files.history)
        page.get_by_label("Lab files").set_input_files(files.lab)
        press(page, "Show the data")
        drawn(page)

        page.mouse.move(*place(page, 11.98))
        page.mouse.down()
        page.mouse.move(*place(page, 8.02), steps=2)
        page.mouse.up()
        press(page, "Leave out")
        expect(listed).to_contain_text([re.compile(r"2024-03-04 10:0\d to 1(3:5|4:0)\d.*20 lab results")])  # UTC+2
        expect(page.locator(".ruler li", has_text="left out")).to_be_visible()

        page.get_by_role("application").focus()
        for key in ("End", "Shift+PageUp", "Enter"):
            page.keyboard.press(key)
        expect(listed.last).to_contain_text("2024-03-04 20:00 to 22:00")
        expect(page.locator(".selected")).to_be_hidden()
        drawn(page)

        touch = tab.context.new_cdp_session(page)
        for kind, hours in (("touchStart", 2), ("touchMove", 3), ("touchMove", 4), ("touchEnd", None)):
            points = [dict(zip("xy", place(page, hours), strict=True))] if hours else []
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        press(page, "Zoom to it")
        expect(page.locator(".ruler")).to_contain_text("04:30")
        page.reload()
        expect(page.locator(".ruler")).to_contain_text("04:30")
        expect(listed).to_have_count(2)
        listed.last.get_by_role("button").click()
        expect(listed).to_have_count(1)
        press(page, "Whole history")
        expect(page.locator(".ruler")).to_contain_text("no readings")
        tab.check_page("look")

        press(page, "Train")
        page.get_by_role("progressbar").wait_for()
        page.reload()  # the page takes up the running job again
        expect(page.get_by_label("Verdict")).to_contain_text(
            re.compile(r"Fit to use.*off by 0\.0\d+\s%"), timeout=120_000
        )
        page.goto("about:blank")
    report = latest_report(site.store.folder, "north").report
    assert not [time for time in report.diagnoses[0].held_out.time if 8 * HOUR <= time - FIRST < 12 * HOUR]

    with served(site, tokens=server.tokens) as server:
        page = tab.log_in(site, server.url, "auditor")
        tab.open(f"/releases/{report.frames[0].release}/training")
        expect(page.get_by_role("row", name="raises moisture")).to_contain_text(
            re.compile(r"a.*\+(1\.0|0\.9\d)\s% for \+10\s°C")
        )
        expect(page.get_by_role("link", name="Activate")).to_have_count(0)
        tab.check_page("training-result")
        assert "Fit to use" in page.request.get(f"{page.url}?file=true").text()
        page.goto("about:blank")


def test_the_trends_keep_peaks_and_show_faults_without_reading_the_files_again(site, kept):
    kept.history[0].write_text("gone")
    view = kept_history.view(site, "north", None, None, 100)
    _, _, b, c = view.charts.charts
    assert "0.1 % failed the sensor checks" in b
    assert "10.5 % missing" in c  # 240 of 2,280
    assert "no readings" in view.charts.ruler
    tops = [
        tuple(map(float, pair))
        for pair in re.findall(r"([\d.]+),(-?[\d.]+)", re.search(r'envelope normal" d="(.*?)"', b)[1])
    ]
    assert min(tops, key=lambda point: point[1])[0] == pytest.approx(1000 * 300 / ROWS, abs=10)
    for start, end in ((0, 1), (FIRST + 15 * HOUR + 1, FIRST + 15 * HOUR + 2), (FIRST + HOUR, FIRST)):
        knots = kept_history.view(site, "north", start, end, 100).charts.knots
        assert FIRST <= knots[0][1] * 1000 < knots[-1][1] * 1000 <= FIRST + 20 * HOUR


def test_unreadable_files_do_not_replace_the_kept_ones_and_one_part_can_be_replaced(site, kept, tmp_path):
    (other := tmp_path / "other.csv").write_text("nothing,of,use\n")
    with pytest.raises(Refused):
        kept_history.replace_part(site, "north", uploads.DataFileSet([other], [], Options()), quiet)
    assert kept_history.summary(site, "north").source == "history.csv, lab.csv"
    other.write_text("time,moisture\n2024-03-04T01:00Z,14\n")
    kept_history.replace_part(site, "north", uploads.DataFileSet([], [other], Options()), quiet)
    summary = kept_history.summary(site, "north")
    assert (summary.source, summary.results) == ("history.csv, other.csv", {"moisture": 1})

    tasks.train(site, ["north"], {}, quiet)
    result = tasks.training_result(site, "north", "")
    assert result.release is None
    assert (
        "Not fit to use:</strong> there is no estimate of moisture, because only 1 lab result" in result.drawn.verdicts
    )


def test_a_changed_sensor_check_calls_for_a_new_survey(site, kept):
    path = site.store.folder / "site.yaml"
    path.write_text(path.read_text().replace("period: 30s", "period: 30s\n    running: a > 40"))
    assert kept_history.summary(site, "north") is None
    kept_history.prepare(site, "north", None, quiet)
    assert "stopped" in kept_history.view(site, "north", None, None, 100).charts.ruler
    assert len(list(kept.kept_in.glob("survey-*"))) == 1


def test_dryers_train_together_on_their_own_kept_files(tmp_path):
    data = site_data()
    site = make_site(
        tmp_path / "site", data=data | {"dryers": dict.fromkeys(("north", "south"), data["dryers"]["north"])}
    )
    for dryer in ("north", "south"):
        uploads.keep(site.store.folder, dryer, write_files(tmp_path))
    left_out.add(site.store.folder, "south", (FIRST + 8 * HOUR, FIRST + 12 * HOUR))
    tasks.train(site, ["north", "south"], {"fallbacks": False}, quiet)
    result = tasks.training_result(site, "south", "")
    north, south = result.report.diagnoses
    assert (north.dryer, north.fault, south.dryer, south.fault) == ("north", None, "south", None)
    assert FIRST <= south.held_out.time[0] < south.held_out.time[-1] < FIRST + 20 * HOUR
    assert "moisture on south" in result.drawn.verdicts


def test_the_readers_options_come_back_from_their_fields_unchanged():
    options = Options(header_row=3, role=(("Lot = no", "lot"),), only=(("Point", "Outlet"),), hold=90 * 10**6)
    texts = uploads.option_texts(options)
    assert texts.keys() == OPTIONS.keys()
    assert uploads.reader_options(texts) == options


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 40), st.integers(1, 10)), max_size=6))
def test_what_remains_is_exactly_what_no_period_holds(tmp_path_factory, drawn_periods):
    folder = tmp_path_factory.mktemp("site")
    uploads.dryer_folder(folder, "north").mkdir(parents=True)
    for start, length in drawn_periods:
        left_out.add(folder, "north", (start, start + length))
    parts = left_out.outside(Block(time=np.arange(45), readings=np.zeros((1, 45))), left_out.periods(folder, "north"))
    expected = [time for time in range(45) if not any(start <= time < start + n for start, n in drawn_periods)]
    assert [time for part in parts for time in part.time.tolist()] == expected
