"""The knowledge engineer's whole job, in a browser. The dryer's moisture is 10 + a / 10."""

import os
import re
import tempfile

import numpy as np
import pytest
import yaml
from playwright.sync_api import expect

from dryframe.adapters.console import routing
from tests.engine.analysis.evaluation.live_plant import HISTORY, LAB, as_frame, at, feed, net
from tests.engine.recurrent.curves import drying
from tests.support.browser import MARKUP, demo_command
from tests.support.plant import make_site, site_data
from tests.support.server import StillClock, served, until

MESSAGE = MARKUP.partition("{")[0]  # braces in a message name a value
RULE = {
    "format": 1,
    "name": "hot",
    "description": MARKUP,
    "applies_to": {"dryer": "Dryer", "material": "Material"},
    "inputs": [{"name": "a", "unit": "degC"}],
    "when": "a > 80",
    "advise": {"severity": "low", "message": MESSAGE},
}


def file(name, text):
    return {"name": name, "mimeType": "text/plain", "buffer": text.encode()}


def exports():
    """Noisy lab results, and dates of which only a person can tell the order."""
    noise = np.random.default_rng(0).normal(0, 0.05, 400)
    rows = [(f"{at(row):%d/%m/%Y %H:%M:%S}", a, b) for row, (a, b) in enumerate(HISTORY.readings[:2].T)]
    history = "time,a,b\n" + "".join(f"{time},{a:.2f},{b:.2f}\n" for time, a, b in rows)
    lab = "".join(f"{rows[row][0]},{10 + rows[row][1] / 10 + noise[row]:.2f}\n" for row in range(3, 400, 13))
    return file("../<b>history.csv", history), file("lab.csv", f"time,moisture\n{lab}")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def decide(page, act, reason, button=None, within=".heading"):
    """Follow an act's link to its preview, and confirm it there."""
    page.locator(within).get_by_role("link", name=act, exact=True).click()
    page.wait_for_url("**/changes/**")  # until its script has loaded, which sends the form
    page.get_by_label("Reason").fill(reason)
    press(page, button or act)


def active(site):
    return {frame.id for frame in site.frames() if frame.status == "active"}


def test_from_no_frame_to_a_trained_one_in_service_and_back(tmp_path, serve, tab, monkeypatch):
    (uploads := tmp_path / "uploads").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(uploads))
    site, clock = make_site(tmp_path / "site"), StillClock()
    clock.advance(400 * 30)
    page = tab.log_in(site, serve(site, clock).url, "engineer", name="<b>Ann</b>")
    toast, outcome = page.locator("#toast"), page.locator("#rehearsal")
    tab.open("/frames")
    expect(page.get_by_text("No frame gives moisture of Oats on north")).to_be_visible()
    tab.check_page("frames-empty")

    first = net(1.0, "north-moisture", material="Grain", description=MARKUP, evidence={MARKUP: MARKUP})
    (path := tmp_path / "first.yaml").write_text(yaml.safe_dump(first).replace("degC", "degX"))
    os.utime(path, (1e9, 1e9))
    page.get_by_label("YAML files").set_input_files(path)
    press(page, "Register frames")
    expect(page.get_by_role("alert")).to_contain_text("degX")
    path.write_text(yaml.safe_dump(first))
    press(page, "Register frames")
    expect(page.get_by_role("alert")).to_contain_text("first.yaml has changed or gone")
    page.get_by_label("YAML files").set_input_files(path)
    press(page, "Register frames")
    expect(page.locator("#registered")).to_contain_text("north-moisture, release 1, registered")
    assert not active(site)
    decide(page, "Activate", MARKUP, within="#registered")
    expect(toast).to_contain_text("is active")
    expect(page.get_by_role("row", name="Activated")).to_contain_text(f"<b>Ann</b>{MARKUP}")
    page.get_by_role("link", name="north-moisture", exact=True).click()
    expect(page.get_by_text(MARKUP)).to_have_count(4)
    (old,) = active(site)
    feed(site, 0, 400)
    page.reload()
    expect(page.locator(".scores")).to_contain_text(
        re.compile(r"Lab results\s+20\s.*\(bias\)\s+1\s%", re.S), use_inner_text=True
    )

    tab.open("/training")
    history, lab = exports()
    page.get_by_label("History files").set_input_files(history)
    page.get_by_label("Lab files").set_input_files(lab)
    press(page, "Show the data")
    expect(page.get_by_role("alert")).to_contain_text("“Order in a date”")
    files = page.get_by_role("region", name="files")
    files.get_by_text("How to read them").click()
    files.get_by_label("Order in a date").select_option("dmy")
    press(page, "Show the data")
    expect(files).to_contain_text("400 times, from 2024-03-04 08:00 to 2024-03-04 11:19")
    expect(files).to_contain_text(re.compile("31 of moisture.*No column for c", re.S))
    until(lambda: not list(uploads.glob("dryframe-upload-*")))
    press(page, "Train")
    expect(page.get_by_role("progressbar", name="Training north")).to_be_visible()
    expect(page.get_by_label("Verdict")).to_contain_text("Fit to use", timeout=120_000)
    press(page, "Rehearse")
    expect(outcome).to_contain_text(re.compile(r"Against 20 lab results, the RMSE goes from 1.00 % to 0.0\d+ %"))
    tab.check_page("trained")
    assert active(site) == {old}
    decide(page, "Activate", "rehearsed", "Activate anyway", ".next-step")  # the other grains lose their frame
    expect(toast).to_contain_text(re.compile("north, release 1, trained .*, is active"))
    tab.check_page("release")
    page.get_by_role("link", name="north-moisture", exact=True).click()
    expect(page.get_by_role("row", name="applies_to.material")).to_contain_text(re.compile(r"Grain\s*Oats"))
    assert old not in active(site)
    tab.check_page("frame")
    decide(page, "Roll back", "second thoughts")
    expect(toast).to_contain_text("is rolled back.")
    assert active(site) == {old}

    tab.open("/frames")
    tab.check_page("frames")
    page.get_by_text("Which frame serves each class").click()
    expect(page.get_by_role("row", name="Barley")).to_contain_text("as for Grain")
    expect(page.get_by_role("row", name="Potato")).to_contain_text("No frame")
    tab.open(f"/frames/{old}")
    decide(page, "Retire", "the season is over")
    expect(toast).to_contain_text("is retired.")
    assert not active(site)
    assert site.verify().ok


@pytest.fixture
def site(tmp_path):
    limits = {"Grain": {"moisture": {"unit": "percent", "basis": "wet", "max": 15}}}
    return make_site(tmp_path, net(0.2), data=site_data() | {"limits": limits})


def test_shadows_rules_and_sliders(site, tab):
    wrong, better, _ = (receipt.id for receipt in site.register(map(as_frame, (net(9), net(), drying()))))
    feed(site, 0, 200)
    clock = StillClock()
    clock.advance(400 * 30)
    with served(site, clock) as server:
        page = tab.log_in(site, server.url, "engineer")
        toast = page.locator("#toast")
        tab.open(f"/frames/{wrong}")
        press(page, "Rehearse")
        expect(page.get_by_label("Evaluation")).to_contain_text("Inadequate: it is no better than")
        page.locator(".heading").get_by_role("link", name="Activate").click()
        expect(page.get_by_role("button", name="Activate anyway")).to_be_visible()
        assert wrong not in active(site)
        for version in (wrong, better):
            tab.open(f"/frames/{version}")
            decide(page, "Run in shadow", "", "Run in shadow anyway" if version == wrong else None)
            expect(page.get_by_text("have not seen live readings yet")).to_be_visible()
            if version == wrong:
                page.get_by_role("link", name="Promote").click()
                expect(page.get_by_role("button", name="Promote anyway")).to_be_visible()
                page.get_by_role("link", name="Cancel").click()
                decide(page, "Withdraw", "")
                expect(toast).to_contain_text("is out of the shadow.")
        feed(site, 200, 400, LAB)
        press(page, "Score again")
        expect(page.locator("#score")).to_contain_text("Against 10 lab results, the RMSE goes from 0.200 %")
        tab.check_page("shadow")
        decide(page, "Promote", "it proved better")
        expect(toast).to_contain_text("is active.")
        assert active(site) == {better}

        tab.open("/rules")
        expect(page.get_by_role("row", name="moisture % wet basis")).to_contain_text(re.compile("15.*Oats"))
        page.get_by_text("Or paste the text").click()
        page.get_by_label("Text", exact=True).fill(yaml.safe_dump(RULE | {"when": "x > 80"}))
        press(page, "Register rules")
        expect(page.get_by_role("alert")).to_contain_text(re.compile("hot: .*x"))
        tab.check_page("rules")
        page.get_by_label("Text", exact=True).fill(yaml.safe_dump(RULE))
        press(page, "Register rules")
        decide(page, "Activate", "new", within="#registered")
        expect(page.locator(".facts").filter(has_text="It says")).to_contain_text(
            f"{MESSAGE} Severity Low In force on north", use_inner_text=True
        )

        tab.open("/frames/drying/what-if")
        answer = page.get_by_label("moisture would be")
        page.get_by_label("a", exact=True).fill("60")
        page.get_by_label("moisture at the start").fill("30")
        page.get_by_role("slider", name="time in the batch").fill("120")
        expect(answer).to_contain_text(f"{5 + 25 / np.e:.4g} %")
        tab.open("/frames/net/what-if")
        for a, shown in (("30", "13 %.*Good"), ("115", "No value.*above 110"), ("105", "20.5 %.*Uncertain.*above 100")):
            page.get_by_label("a", exact=True).fill(a)
            expect(answer).to_contain_text(re.compile(shown, re.S))
        expect(page.locator(".slider")).to_contain_text("Just outside")
        page.get_by_label("a", exact=True).fill("1e6")
        expect(page.get_by_text("Type a number from")).to_be_visible()
        expect(answer).to_be_hidden()
        tab.check_page("what-if-refused")
        page.get_by_label("a", exact=True).clear()
        page.get_by_label("a", exact=True).press_sequentially("8,5", delay=150)
        expect(answer).to_contain_text("10.85 %")
        expect(page.get_by_label("a", exact=True)).to_have_value("8,5")
        page.get_by_label("a", exact=True).fill("8,500")
        expect(page.get_by_text("write “8500” or “8.500”")).to_be_visible()
        tab.expected.append("422")
        page.get_by_label("a", exact=True).fill("41.7")  # between the slider's steps
        expect(answer).to_contain_text("14.17 %")
        page.get_by_role("slider").fill("50")
        expect(page.get_by_label("a", exact=True)).to_have_value("50")
        expect(answer).to_contain_text("15 %")
        site.retire("net")
        expect(page.get_by_text("has changed since this page was loaded")).to_be_visible()
        tab.check_page("what-if")
        tab.expected.append("net::ERR_")
    page.get_by_label("a", exact=True).fill("30")
    expect(page.get_by_text("The server did not answer.")).to_be_visible()
    expect(answer).to_be_hidden()
    expect(page.get_by_text("No connection to the server.")).to_be_visible()
    tab.check_page("what-if-disconnected")


def test_other_roles_only_read_and_bad_forms_are_refused(site, serve, tab):
    url = serve(site).url
    page = tab.log_in(site, url, "operator", "auditor")
    tab.open(f"/frames/{site.frames()[0].id}")
    expect(page.get_by_text("None yet")).to_be_visible()
    expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)

    def send(method, path, **body):
        token = page.locator("meta[name=csrf-token]").get_attribute("content")
        return page.request.fetch(f"{url}/console{path}", method=method, headers={"x-csrf-token": token}, **body)

    assert yaml.safe_load(send("GET", "/frames/net/yaml").text())["layers"][0]["biases"] == [10.2]
    for route in (route for route in routing.router.routes if ".engineer." in route.endpoint.__module__):
        if not re.fullmatch(
            r"/(frames|releases)/{reference}(/yaml|/score|/differences|/training)?|/knowledge/changed", route.path
        ):
            assert send(*route.methods, re.sub("{.*}", "north", route.path)).json()["status"] == 403, route.path

    tab.log_in(site, url, "engineer")
    tab.open("/training")
    tab.check_page("training-empty")
    before = site.head()
    for path, form, cause in (
        ("/knowledge/register", {"files": file("big.yaml", "#" * 17 * 2**20)}, "may hold up to 16"),
        ("/knowledge/register", {"files": file("big.yaml", "#" * (16 * 2**20 + 1))}, "the limit of 16 MB"),
        ("/changes/retire", {"of": "net", "reason": " "}, "Give a reason"),
        ("/knowledge/rehearse", {"frame": str(site.store.folder / "site.yaml")}, "Nothing called"),
        ("/knowledge/rehearse", {"start": "soon"}, "is not a time"),
        ("/training/north/train", {"use": "a"}, "No files are kept for north"),
        ("/training/north/evaluate", {"history": exports()[0]}, "Choose a file of lab results"),
        ("/training/north/files", {"history": file("..", "\0\1\2")}, "file is not text"),
        ("/training/north/files", {"history": exports()[0], "decimal": "dash"}, "one of point, comma"),
        ("/changes/retire", {"of": "net", "reason": "old", "stamp": "0"}, "changed since this was previewed"),
    ):
        answer = send("POST", path, multipart=form).json()
        while "job" in answer:
            answer = send("GET", answer["job"].removeprefix("/console")).json()
        assert cause in answer["refused"]
    assert site.head() == before


@pytest.mark.long
def test_the_demo_needs_no_files_to_train_evaluate_and_adapt(tab):
    with demo_command() as demo:
        demo.wait_for("bed is live")
        page, tab.url = tab.page, demo.url
        page.goto(demo.link)
        outcome = page.locator("#outcome")
        tab.open("/training?dryer=corn")
        page.locator(".plot[data-drawn]").wait_for()
        press(page, "Evaluate")
        expect(outcome).to_contain_text("these scores flatter it", timeout=300_000)
        tab.check_page("demo-evaluated")
        page.get_by_text("Options", exact=True).click()
        page.get_by_label("Method").select_option("recurrent:textbook")
        press(page, "Train")
        page.get_by_role("progressbar").wait_for()
        tab.open("/frames/corn-corn-moisture-kinetics/what-if")
        tab.check_page("demo-what-if")
        page.get_by_role("link", name="Training corn").click()
        page.get_by_text("The curves that were tried").first.click(timeout=300_000)
        expect(page.get_by_role("row", name=re.compile("Chosen"))).to_contain_text("textbook")
        tab.check_page("demo-recurrent")
        tab.open("/training?dryer=drum")
        page.locator(".plot[data-drawn]").wait_for()
        press(page, "Adapt")
        tab.check_page("demo-progress")
        page.get_by_role("link", name="To the shadow").click(timeout=300_000)
        expect(page.locator("#score")).to_contain_text("Not ready for promotion")
        tab.open("/frames/drum-control")
        expect(page.get_by_role("row", name="steam_pressure by 1 atm moisture")).to_be_visible()
        tab.open("/frames/drum-moisture")
        page.locator(".scores").wait_for()
        tab.check_page("demo-frame")
        page.goto("about:blank")
