"""The auditor's pages off the straight path, in a browser: bare dates, moments, people's acts and failed proofs."""

import csv
import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from dryframe.adapters.console.auditor import journal
from dryframe.kb.entries import Lab
from tests.adapters.console.test_auditor import saved
from tests.engine.audit_scenario import live, morning
from tests.engine.recurrent.curves import drying, history, result
from tests.engine.runs.test_batch_starts import log
from tests.support.plant import block, frame_data, make_site, site_data
from tests.support.server import StillClock, at

pytestmark = pytest.mark.long


def search(page, start, end):
    for label, moment in (("From", start), ("To", end)):
        day, _, time = moment.partition(" ")
        page.get_by_label(f"{label} day").fill(day)
        page.get_by_label(f"{label} time").fill(time)
    page.get_by_role("button", name="Search").click()


def test_a_day_a_moment_and_a_persons_acts_are_found(tmp_path, serve, tab, monkeypatch):
    monkeypatch.setattr(journal, "PAGE_SIZE", 4)
    site, clock = morning(tmp_path), StillClock()
    clock.advance(3 * 86_400)
    server = serve(site, clock)
    page, ids = tab.log_in(site, server.url, "auditor"), tab.page.locator("table.listing tbody th")
    tab.open("/search")
    for start, end, found in (
        ("08:05:40", "08:05:40", ["12"]),
        ("08:05:40", "08:05:50", ["12"]),
        ("08:12", "08:12", []),
    ):
        search(page, f"2024-03-04 {start}", f"2024-03-04 {end}")
        expect(page.locator("#period")).to_contain_text("the value then in force" if found else start)
        expect(ids).to_have_text(found)
    search(page, "2024-03-04", "2024-03-04")
    expect(page.locator("#period")).to_contain_text("From 2024-03-04 00:00:00 to 2024-03-04 23:59:59, both included")
    assert len(list(csv.DictReader(saved(page, "All as CSV").splitlines()))) == 42
    tab.check_page("search-day")
    page.get_by_role("link", name="Report on this").click()
    expect(page.locator(".report")).to_contain_text("2024-03-04 00:00:00+00:00 to 2024-03-05 00:00:00+00:00 (24 h)")

    page.get_by_role("link", name="Journal").click()
    page.get_by_role("searchbox").fill("lab moisture sampled")
    page.keyboard.press("Enter")
    rows = page.locator("table.listing tbody tr")
    expect(rows).to_contain_text(["Voided the lab result", "from 61.0 to 16.0", "14.2", "19.0"])
    tab.check_page("journal-acts")
    site.enter_lab("north", at(1500), {"moisture": 13.1})
    page.get_by_role("link", name="Older").click()
    expect(rows).to_contain_text(["12.0", "61.0", "13.5"])
    assert [act["by"] for act in server.auditor.get("/v1/activity?find=voided").json()] == ["lab"]

    for statement, words, link in (
        (
            "entries SET body = replace(body, '13.5', '13.6') WHERE kind = 'lab'",
            "(lab, by lab) does not match",
            "people did",
        ),
        ("estimate_rows SET value = 14 WHERE id = 12", "north, 2024-03-04 08:05:30.", "Trace estimate 12"),
    ):
        with closing(sqlite3.connect(tmp_path / "site.db")) as database, database:
            database.execute(f"UPDATE {statement}")
        page.get_by_role("button", name="Verify").click()
        expect(page.locator("#verified")).to_contain_text(words)
        expect(page.locator("#verified")).not_to_contain_text("{")
        expect(page.locator("#verified").get_by_role("link", name=link).first).to_be_visible()
    tab.check_page("journal-altered")


def test_a_report_keeps_to_the_frame_and_a_trace_compares_like_with_like(tmp_path, serve, tab):
    """`main` gives 10 until `a` fails, and the lab finds 10.4. `spare` gives 12."""
    frames = frame_data("main", 10, priority=1, correction={}), frame_data("spare", 12, {"b": [0, 100]})
    site = make_site(tmp_path, *frames, data=site_data() | {"limits": {"Oats": {"b": {"unit": "degC", "max": 60}}}})
    site.enter_lab("north", at(0), {"moisture": 10.4}, reported=at(10))
    live(site, block([1] * 6 + [None] * 4, [70] * 7 + [50] * 3, [1] * 10))
    page = tab.log_in(site, serve(site).url, "auditor")
    tab.open("/search?frame=spare")
    page.get_by_role("link", name="Report on this").click()
    expect(page.locator(".report")).to_contain_text(re.compile(r"Report on frame spare.*08:03:00.*\(2 min\)", re.S))
    expect(page.locator(".findings")).to_contain_text("b read above its max for 30 s.")
    tab.check_page("report-frame")
    tab.open("/estimates/5")
    assert site.trace(5).value > 10.1
    expect(page.locator("#frames td.number")).to_have_text(["10 %", "12 %"])


def test_a_recurrent_frames_estimates_say_that_their_result_was_voided(tmp_path, serve, tab):
    site = make_site(tmp_path, drying())
    log(site, Lab(results=(result(0, 30),)))
    live(site, history([0, 0.5, 1]))
    site.acting_as("kim").void_lab("north", at(0), reason="spilt")
    page = tab.log_in(site, serve(site).url, "auditor")
    tab.open("/search?retracted=on")
    expect(page.get_by_text("was voided by kim")).to_have_count(3)
    page.get_by_role("link", name="2", exact=True).click()
    expect(page.get_by_text("It used a lab result or a period that was taken back later")).to_be_visible()
    tab.open("/report?batch=one")
    expect(page.locator(".findings")).to_contain_text("For 1 min 30 s (100.0 %), moisture leaned on a lab result")
