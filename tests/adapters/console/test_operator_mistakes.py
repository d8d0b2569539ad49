"""The operator's pages off the straight path, in a browser: silences, slips, hung saves and shelved advisories."""

import re

from playwright.sync_api import expect

from dryframe.kb.advisory import Action
from dryframe.kb.entries import Notice
from tests.adapters.console.test_operator import Plant
from tests.engine.recurrent.curves import drying, first_order
from tests.support.plant import frame_data
from tests.support.server import at, served, until


def opened(plant, tab):
    page = tab.log_in(plant.site, plant.server.url, "operator")
    tab.open("/dryers/north")
    return page


def enter(page, value, time=None):
    page.get_by_role("button", name="Enter a lab result").click()
    page.get_by_role("textbox", name="moisture % wet basis").fill(value)
    if time:
        page.get_by_label("Sample taken at").fill(time)
    page.get_by_role("button", name="Enter the result").click()


def start(page, name):
    page.get_by_role("button", name="Start a batch").click()
    page.get_by_label("Batch name").fill(name)
    page.get_by_role("button", name="Start the batch").click()


def test_after_a_silence_or_a_restart_advisories_speak_of_the_past(tmp_path, tab):
    def as_last_seen(page):
        expect(page.locator("#advisory-too-wet")).to_contain_text("At 2024-03-04 08:02 this was reported")
        expect(page.get_by_role("region", name="Advisories")).to_contain_text("a move of c was advised. Do not make it")
        expect(page.get_by_role("region", name="Advisories")).not_to_contain_text(re.compile("99.5|Advice:"))
        expect(page.locator("#heading .muted")).to_have_text("Wheat · batch B7")

    def move(run, now):
        action = Action(setpoint="c", direction="down", size=1, unit="°C", to=99.5)
        return [Notice(time=now, name="move.c", severity="low", message="c 99.5 °C now.", action=action)]

    plant = Plant(tmp_path, lambda *_: None, [frame_data("main", 10, slope=0.1)])
    with served(plant.site, plant.clock) as plant.server:
        plant.server.operator.post("/v1/dryers/north/batches", json={"batch": "B7", "material": "Wheat"})
        plant.send(10, a=70)
        plant.server.call(plant.server.live.record("north", "ppcs", move))
        page = opened(plant, tab)
        expect(page.get_by_text("Advice: lower c")).to_be_visible()
        plant.clock.advance(91)
        as_last_seen(page)
        tab.check_page("dryer-silent")
        page.goto("about:blank")
    with served(plant.site, plant.clock, tokens=plant.server.tokens) as again:
        as_last_seen(tab.log_in(plant.site, again.url, "auditor").goto(f"{again.url}/console/dryers/north") and page)
        page.goto("about:blank")


def test_a_batch_takes_its_intake_result_and_survives_a_start_by_mistake(tmp_path, serve, tab):
    plant = Plant(tmp_path, serve, [drying()], type="RecirculatingBatchDryer")
    plant.send(41, a=60)
    page = opened(plant, tab)
    toast, tile, dialog = page.locator("#toast"), page.get_by_label("moisture now"), page.get_by_role("dialog")
    start(page, "B1")
    expect(page.locator("#heading")).to_contain_text("next: batch B1 of Oats")
    enter(page, "25")  # at the prefilled 08:20, half a minute before the start
    expect(toast).to_contain_text("The result moisture 25 %, sampled at 2024-03-04 08:20, is entered.")
    plant.send(21, a=60)
    expect(tile).to_contain_text(f"{first_order(1 / 6, 25):.1f} %")

    enter(page, "26", "2024-03-04T08:05")
    for place in (toast, page.locator("#results")):
        expect(place).to_contain_text("sampled before this batch, which takes results from 2024-03-04 08:15:00 on")

    start(page, "B2")
    expect(dialog).to_contain_text("Batch B1 is still drying, at moisture 23.4 %")
    tab.check_page("dialog-batch-warning")
    page.get_by_role("button", name="It is right").click()
    expect(toast).to_contain_text("Batch B2 starts")
    assert plant.send(10, a=60)["value"] is None
    page.get_by_role("button", name="Undo the start").click()
    expect(toast).to_contain_text("The start of B2 is taken back")
    plant.send(30, a=60)
    expect(tile).to_contain_text(re.compile(rf"{first_order(0.5, 25):.1f} %.*Good", re.S))
    expect(page.locator("#heading")).to_contain_text("batch B1")
    tab.check_page("dryer-resumed")

    plant.server.post({"batch": "plc-9", "signals": {"a": 60}})
    start(page, "B3")
    expect(dialog).to_contain_text("name their own batch, now plc-9")
    plant.server.ppcs.post("/v1/dryers/north/batches", json={"batch": "plc-9"})  # now it announces them too
    page.get_by_role("button", name="Start the batch").click()
    expect(dialog).to_contain_text("B3 starts only once they name it")
    assert plant.site.verify().ok


def test_any_result_is_amended_and_an_implausible_amendment_is_questioned(tmp_path, serve, tab):
    plant = Plant(tmp_path, serve)
    plant.send(20)
    for minute in range(1, 9):
        plant.server.call(plant.server.live.lab("north", {"moisture": 13 + minute / 100}, at(60 * minute), "lab"))
    page = opened(plant, tab)
    page.get_by_role("link", name="All results").click()
    page.wait_for_url("**/lab")  # and for its scripts
    page.get_by_role("button", name="Amend moisture sampled at 2024-03-04 08:02").click()
    page.get_by_label("Right value").fill("45")
    page.get_by_role("textbox", name="Reason").fill("reweighed")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("moisture 45 % is far from the estimate")
    assert len(plant.site.lab_results("north")) == 8
    page.get_by_role("button", name="It is right").click()
    expect(page.get_by_role("row", name="45 %")).to_contain_text("reweighed (confirmed when questioned)")
    expect(page.get_by_role("row", name="13.02 %")).to_contain_text(re.compile("Corrected.*lab", re.S))
    tab.check_page("lab-results")
    page.get_by_role("link", name="Earlier").click()
    expect(page.get_by_text("No lab sample was taken in this week")).to_be_visible()


def test_a_save_that_hangs_and_is_cancelled_does_not_swallow_the_next(tmp_path, serve, tab):
    plant = Plant(tmp_path, serve)
    plant.send(20)
    page, held = opened(plant, tab), []
    page.route("**/north/lab", lambda route: held.append(route))
    for value, minute in (("13.1", 1), ("31", 2), ("13.3", 3)):
        enter(page, value, f"2024-03-04T08:0{minute}")
        until(lambda minute=minute: page.evaluate("1") and len(held) == minute)
        if minute < 3:
            page.get_by_role("button", name="Cancel").click()
    for route in held[:2]:
        route.continue_()
    toast = page.locator("#toast")
    expect(toast).to_contain_text(
        "closed the dialog: The result moisture 13.1 %, sampled at 2024-03-04 08:01, is entered"
    )
    expect(toast).to_contain_text("It needed confirming, and was not done")
    expect(page.get_by_role("textbox", name="moisture % wet basis")).to_have_value("13.3")
    held[2].continue_()
    expect(toast).to_contain_text("moisture 13.3 %, sampled at 2024-03-04 08:03, is entered")
    assert [record.value for record in plant.site.lab_results("north")] == [13.1, 13.3]
    tab.check_page("dryer-late-answers")


def test_shelved_advisories_are_counted_and_explained(tmp_path, serve, tab):
    plant = Plant(tmp_path, serve, [frame_data("main", 13)])
    plant.send(10, b=None, c=None)
    page = opened(plant, tab)
    for signal in "bc":
        page.locator(f"[id='advisory-sensor-failed:{signal}']").get_by_role("button", name="Shelve").click()
        for reason, answer in (
            ("  ", page.get_by_text("Give a reason")),
            (f"{signal} is unplugged", page.get_by_text(f"Sensor failed: {signal}” is shelved for")),
        ):
            page.get_by_role("textbox", name="Reason").fill(reason)
            page.keyboard.press("Enter")
            expect(answer).to_be_visible()
    expect(page.locator("#shelved")).to_contain_text("by operator until 2024-03-04 08:35: b is unplugged")
    tab.open("/overview")
    row = page.get_by_role("row", name="north")
    expect(row).to_contain_text(re.compile("2 shelved.*b is unplugged.*c is unplugged", re.S))
    expect(row).not_to_contain_text("Normal")
    tab.check_page("overview-shelved")
