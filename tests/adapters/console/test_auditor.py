"""The auditor's whole job, in a browser: from a complaint about a lot to the proof that nothing was altered."""

import csv
import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect
from rdflib import PROV, Graph

from dryframe.adapters.console.auditor import search
from dryframe.adapters.console.auditor.downloads import write_csv
from dryframe.engine.knowledge.catalogue import AuditEntry
from dryframe.kb.entries import LabResult
from dryframe.kb.registry.documents import registrable
from tests.engine.audit_scenario import morning
from tests.support.browser import MARKUP
from tests.support.plant import SECOND, START, block, frame_data, make_site, site_data
from tests.support.server import StillClock, at

LOT = f"={MARKUP}"


def saved(page, link):
    with page.expect_download() as download:
        page.get_by_role("link", name=link, exact=True).click()
    return download.value.path().read_text(encoding="utf-8-sig")


def test_a_complaint_is_followed_from_its_lot_to_the_proof(tmp_path, serve, tab, monkeypatch):
    monkeypatch.setattr(search, "PAGE_SIZE", 20)
    site, clock = morning(tmp_path, lot=LOT, why=MARKUP), StillClock()
    site.estimate("north", [block([30], [1], [1], spans=[(0, None, None, LOT)])], source=MARKUP)
    site.retire("main", reason=LOT)
    kept = site.head()
    clock.advance(1560)
    page = tab.log_in(site, serve(site, clock).url, "auditor", name=MARKUP)

    tab.open("/search")
    assert page.locator("#known-lot option").first.get_attribute("value") == LOT
    tab.check_page("search-start")
    page.get_by_label("From time").fill("08:00")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("alert")).to_contain_text("A time needs its day")
    tab.check_page("search-refused")
    page.get_by_label("From day").fill("2024-03-04")
    expect(page.get_by_label("From time")).to_have_value("08:00")
    page.get_by_label("Lot").fill(LOT)
    page.get_by_label("Replays too").check()
    page.get_by_role("button", name="Search").click()
    ids = page.locator("table.listing tbody th")
    expect(ids).to_have_text([str(number) for number in range(1, 21)])
    expect(page.locator("#count")).to_have_text("27 estimates match")
    tab.check_page("search")
    page.get_by_role("link", name="Next 20").click()
    expect(ids).to_have_text(["21", "22", "23", "24", "41", "42", "43"])
    expect(page.locator("#count")).to_have_text("27 estimates match")
    expect(page.locator("table.listing tr").last).to_contain_text("Replay 2")
    rows = list(csv.DictReader(saved(page, "All as CSV").splitlines()))
    assert (len(rows), {row["lot"] for row in rows}) == (27, {f"'{LOT}"})
    assert (rows[11]["time"], float(rows[11]["value"])) == ("2024-03-04T08:05:30+00:00", 17)

    page.get_by_role("link", name="Report on this").click()
    report = page.locator(".report")
    expect(report.locator(".findings")).to_contain_text("above its max for 3 min (16.7 %) and below its min for 1 min")
    for words in (f"Report on lot {LOT}", "not measured", f"Voided by lab: {MARKUP}", "was retired by engineer"):
        expect(report).to_contain_text(words)
    tab.check_page("report")
    file = saved(page, "Save as a file")
    assert "&lt;img src=x" in file
    assert not re.search("<img|<script|<link|href=", file)

    report.get_by_role("link", name="18.50 (uncertain)").click()
    expect(page.get_by_role("list", name="From readings to advice")).to_contain_text(re.compile(r"18.5 %\s+Uncertain"))
    page.get_by_role("button", name="Recompute").click()
    expect(page.locator("#recomputed")).to_contain_text(re.compile(r"gives the same value.*gave\s+18.5\s%", re.S))
    assert (None, PROV.wasDerivedFrom, None) in Graph().parse(data=saved(page, "Turtle"), format="turtle")

    page.get_by_role("link", name="Journal").click()
    expect(page.get_by_role("row", name="Retired")).to_contain_text(LOT)
    expect(page.get_by_role("row", name="Changed the site").first).to_contain_text(
        "Oats › moisture › max: from 15 to 14"
    )
    assert f"'{LOT}" in [row["reason"] for row in csv.DictReader(saved(page, "CSV").splitlines())]
    for head, answer in (("ab", "64 hexadecimal"), ("ab" * 32, "does not verify"), (kept, "It continues the head")):
        page.get_by_label("An earlier head").fill(head)
        page.get_by_role("button", name="Verify").click()
        expect(page.get_by_role("region", name="Check that nothing was altered")).to_contain_text(answer)
    tab.check_page("journal")
    page.get_by_label("An earlier head").fill("")
    page.get_by_label("only the days from").fill("2024-03-04")
    page.get_by_role("button", name="Verify").click()
    expect(page.locator("#verified")).to_contain_text(re.compile("The period verifies.*since 2024-03-04 00:00", re.S))
    tab.check_page("journal-period")
    page.get_by_role("searchbox").fill(f"absent {MARKUP}")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing in the history matches")).to_be_visible()

    with closing(sqlite3.connect(tmp_path / "site.db")) as database, database:
        database.execute("UPDATE estimate_rows SET value = 14 WHERE id = 12")
    page.get_by_role("button", name="Verify").click()
    expect(page.locator("#verified")).to_contain_text("estimate 12 has value 14.0")
    page.get_by_label("An earlier head").fill("")
    for end, answer in (("2020-01-01", "no readings"), ("2024-03-04", "estimate 12 has value 14.0")):
        page.get_by_label("Until").fill(end)
        page.get_by_role("button", name="Verify").click()
        expect(page.get_by_role("region", name="Check that nothing was altered")).to_contain_text(answer)
    page.get_by_role("link", name="Search").click()
    page.get_by_label("Estimate number").fill("12")
    page.keyboard.press("Enter")
    expect(page.locator("#recomputed")).to_contain_text(re.compile(r"gives 17\s%, and the journal holds\s+14\s%"))


def test_an_operator_traces_a_value_through_rejected_frames_a_feeder_and_the_lab(tmp_path, serve, tab):
    """`spare` gives 10 + exit / 10 = 15 from the estimate exit = 2 b = 50, and the lab then finds 15.4."""
    tab.expected += ["status of 403", "net::ERR_"]
    data = site_data()
    data["dryers"]["north"]["outputs"]["exit"] = {"unit": "degC"}
    feeder = frame_data("feeder", 0, {"b": [0, 100]}, 2, outputs=[{"name": "exit", "unit": "degC"}])
    spare = frame_data("spare", 10, {"exit": [0, 100]}, 0.1, correction={})
    site = make_site(tmp_path, frame_data("main", priority=1), spare, feeder, data=data)
    rule = {"format": 1, "name": "odd", "when": "b > 5", "advise": {"severity": "high", "message": MARKUP[:41]}}
    rule |= {"applies_to": {"dryer": "Dryer", "material": "Material"}, "inputs": [{"name": "b", "unit": "degC"}]}
    site.register([registrable(rule, "odd")], activate=True)
    lab = [LabResult("moisture", START, START + 40 * SECOND, 15.4)]
    site.estimate("north", [block([120] * 4, [25, 25, 25, None], [1] * 4)], lab, source=MARKUP)
    page = tab.log_in(site, serve(site).url, "operator")
    tab.open("/estimates/5")
    steps = [
        "3 of 3",
        r"exit 50\s°C",
        r"Passed over: main a is 120.*Chosen: spare",
        "15 %",
        r"\+0\.[1-4]",
        "Good",
        "Odd",
    ]
    expect(page.locator(".path > li")).to_contain_text([re.compile(step, re.S) for step in steps])
    expect(page.locator("#advice")).to_contain_text(MARKUP[:41])
    expect(page.locator("#record")).to_contain_text(f"a replay of {MARKUP}")
    tab.check_page("trace")
    tab.open("/estimates/7")
    expect(page.locator(".path .outcome")).to_contain_text("No value")
    page.route("**/again*", lambda route: route.abort())
    page.get_by_role("button", name="Recompute").click()
    expect(page.get_by_role("alert").last).to_contain_text("did not answer")
    tab.check_page("trace-bad-disconnected")
    assert [tab.open(path).status for path in ("/search", "/report", "/journal")] == [403] * 3


@pytest.mark.parametrize(
    ("typed", "written"),
    [("=1+1", "'=1+1"), (" @x", "' @x"), ("-2+3", "'-2+3"), ("a;=1+1", "a;'=1+1"), ("a-1; b", "a-1; b")],
)
def test_a_formula_stays_text_whichever_separator_the_spreadsheet_takes(tmp_path, typed, written):
    write_csv(tmp_path / "a.csv", AuditEntry, [AuditEntry("retire", "main", "x", at(0), typed)])
    assert (tmp_path / "a.csv").read_text(encoding="utf-8").endswith(f",{written}\n")
