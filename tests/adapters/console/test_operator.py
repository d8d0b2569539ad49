"""The operator's whole job, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from dryframe.kb.registry.documents import registrable
from tests.engine.recurrent.curves import drying
from tests.support.browser import MARKUP
from tests.support.plant import block, frame_data, make_site, site_data
from tests.support.server import StillClock, at, served

LIMITS = {"Grain": {"moisture": {"unit": "percent", "basis": "wet", "min": 11, "target": 13, "max": 15}}}


class Plant:
    """A belt dryer whose moisture is 10 + a / 10, or 12 from a spare frame if `a` fails."""

    def __init__(self, folder, serve, frames=None, **dryer):
        main = frame_data("main", 10, {"a": [0, 80], "b": [10, 30]}, 0.1, material="Oats")
        spare = frame_data("spare", 12, {"c": [0, 100]}, material="Oats")
        data = site_data(**{"type": "BeltDryer"} | dryer) | {"limits": LIMITS}
        self.site, self.clock = make_site(folder, *frames or (main, spare), data=data), StillClock()
        self.server, self.seconds = serve(self.site, self.clock), 0

    def send(self, count=1, **signals):
        samples = []
        for _ in range(count):
            self.seconds += 30
            samples.append({"time": at(self.seconds).isoformat(), "signals": {"a": 30, "b": 20, "c": 20} | signals})
        self.clock.advance(30 * count)
        return self.server.post(samples).json()["estimates"][-1]


@pytest.fixture
def plant(tmp_path, serve):
    return Plant(tmp_path, serve)


def test_a_value_is_shown_only_while_it_is_current(plant, tab):
    page = tab.log_in(plant.site, plant.server.url, "operator")
    tab.open("/")
    expect(page.get_by_role("row", name="north")).to_contain_text(re.compile("Not live yet.*first readings", re.S))
    expect(page.get_by_text("Nothing is abnormal")).to_be_visible()
    tab.check_page("overview-empty")
    page.get_by_role("link", name="north").first.click()
    tile, inputs = page.get_by_label("moisture now"), page.locator("table.inputs")
    expect(page.get_by_text("No estimates in this period")).to_be_visible()
    tab.check_page("dryer-empty")

    plant.send(120)
    expect(tile).to_contain_text(re.compile(r"wet basis\s+13.0 %\s+Good"), use_inner_text=True)
    expect(inputs.get_by_role("row", name=re.compile("^a "))).to_contain_text(
        re.compile(r"30 °C\s+0 to 80\s°C\s+In range")
    )
    plant.send(20, b=31, c=None)
    expect(tile).to_contain_text("Uncertain")
    expect(inputs.get_by_role("row", name=re.compile("^b "))).to_contain_text("Just outside")
    plant.send(20, a=None)
    expect(tile).to_contain_text("by the frame spare")
    expect(page.locator(".trend .area text.label")).to_have_text("to spare")
    tab.check_page("dryer-fallback")

    plant.send(10, a=None, c=None)
    expect(tile.locator(".reading")).to_have_text("No value", use_inner_text=True)
    expect(tile).to_contain_text("a is missing")
    tab.check_page("dryer-bad")
    plant.send(20)
    expect(tile.locator(".reading")).to_have_text("13.0 %", use_inner_text=True)
    plant.clock.advance(91)
    expect(tile.locator(".reading")).to_have_text("No value", use_inner_text=True)
    expect(tile).to_contain_text("No readings have come")
    expect(inputs).to_have_count(0)


def test_a_lost_connection_hides_every_current_number(tmp_path, tab):
    tab.expected += ["net::ERR_"]
    site, clock = make_site(tmp_path, frame_data("main", 13.7)), StillClock()
    with served(site, clock) as server:
        page = tab.log_in(site, server.url, "operator")
        server.post({"signals": {"a": 41.5}})
        tab.open("/dryers/north")
        lost, numbers = (
            page.get_by_role("alert"),
            page.get_by_text(re.compile(r"^(13\.7|41\.5)")).locator("visible=true"),
        )
        expect(numbers.first).to_be_visible()
        page.route("**/now*", lambda route: None)  # a network that neither answers nor refuses
        expect(lost).to_contain_text("No connection")
        expect(page.get_by_label("moisture now").locator(".reading")).to_have_text("No value", use_inner_text=True)
        expect(page.locator("table.inputs")).to_be_hidden()
        tab.check_page("dryer-disconnected")
        page.unroute_all(behavior="ignoreErrors")
        expect(lost).to_be_hidden()
        tab.open("/overview")
        expect(page.get_by_role("row", name="north")).to_contain_text("13.7 %", use_inner_text=True)
    expect(lost).to_contain_text("No connection")
    expect(page.get_by_role("row", name="north")).not_to_contain_text(re.compile("13.7|Normal"), use_inner_text=True)
    tab.check_page("overview-disconnected")


def test_advisories_that_come_together_are_acknowledged_and_shelved(plant, tab):
    message = MARKUP.partition("{")[0]
    rule = {"format": 1, "name": "odd", "when": "c > 50", "advise": {"severity": "high", "message": message}}
    rule["applies_to"] = {"dryer": "Dryer", "material": "Material"}
    rule["inputs"] = [{"name": "c", "unit": "degC"}]
    plant.site.register([registrable(rule, "odd")], activate=True)
    plant.server.call(plant.server.live.refresh())
    page = tab.log_in(plant.site, plant.server.url, "operator", name=MARKUP)
    plant.send(40)
    plant.send(60, a=70, b=31, c=None)
    plant.send(1, a=70, c=60)
    tab.open("/dryers/north")
    odd = page.locator("#advisory-odd")
    expect(odd.locator(".message")).to_have_text(message)
    odd.get_by_text("Why").click()
    plant.send(1, a=70, c=60)
    expect(page.get_by_label("moisture now")).to_contain_text(f"{at(plant.seconds):%H:%M:%S}")
    expect(
        odd.get_by_text("because c is above 50. At that time, in the rule's own units, c was 60 °C.")
    ).to_be_visible()  # an update leaves it open
    tab.check_page("dryer-advisories")
    page.get_by_role("button", name=re.compile("Acknowledge all")).first.focus()
    page.keyboard.press("Enter")
    expect(page.locator("#toast")).to_contain_text("advisories are acknowledged")
    odd.get_by_role("button", name="Acknowledge").click()
    expect(odd).to_contain_text(f"acknowledged by {MARKUP}")

    odd.get_by_role("button", name="Shelve").click()
    page.get_by_role("combobox", name="For").select_option("2 hours")
    page.get_by_role("textbox", name="Reason").fill("the probe is being changed")
    tab.check_page("dialog-shelve")
    page.get_by_role("button", name="Shelve it").click()
    page.get_by_text("1 shelved").click()
    (shelved,) = (advisory for advisory in plant.site.advisories("north") if advisory.state == "shelved")
    assert (shelved.key, shelved.shelved_by, shelved.shelved_until) == ("odd", MARKUP, at(plant.seconds + 7200))
    page.get_by_role("button", name="Unshelve").click()
    expect(page.get_by_text("1 shelved")).to_have_count(0)


def test_a_batch_is_started_and_an_implausible_lab_result_is_questioned(plant, tab):
    page = tab.log_in(plant.site, plant.server.url, "operator")
    plant.send(20)
    tab.open("/dryers/north")
    page.get_by_role("button", name="Enter a lab result").click()
    value, dialog = page.get_by_role("textbox", name="moisture % wet basis"), page.get_by_role("dialog")
    for typed, answer in (("thirteen", "is not a number"), ("132", "cannot be 132"), ("31,2", "far from the estimate")):
        value.fill(typed)
        page.keyboard.press("Enter")
        expect(dialog).to_contain_text(answer)
    tab.check_page("dialog-lab")
    value.fill("41.2")  # being sure of one number is not being sure of another
    page.get_by_role("button", name="It is right").click()
    expect(dialog).to_contain_text("moisture 41.2 % is far")
    assert not plant.site.lab_results("north")
    page.get_by_role("button", name="It is right").click()
    page.get_by_role("button", name="Amend moisture").click()
    page.get_by_label("Right value").fill("13,2")
    page.get_by_role("textbox", name="Reason").fill("a slip")
    page.keyboard.press("Enter")
    expect(page.locator("#results")).to_contain_text("13.2 %")
    acts = [(result.value, result.status, result.by, result.time) for result in plant.site.lab_results("north")]
    assert acts == [(41.2, "corrected", "operator", at(600)), (13.2, "stands", "operator", at(600))]

    page.get_by_role("button", name="Start a batch").click()
    page.get_by_label("Batch name").fill(MARKUP)
    expect(page.get_by_role("combobox", name="Material")).to_have_value("Oats")
    page.get_by_role("combobox", name="Material").select_option("Wheat")
    tab.check_page("dialog-batch")
    page.get_by_role("button", name="Start the batch").click()
    expect(dialog).to_contain_text("No frame applies to Wheat")
    page.get_by_role("button", name="It is right").click()
    expect(page.locator("#toast")).to_contain_text("starts with the next readings")
    estimate = plant.send()
    assert (estimate["batch"], estimate["material"], estimate["quality"]) == (MARKUP, "Wheat", "bad")
    expect(page.locator("#heading")).to_contain_text(f"Wheat · batch {MARKUP}")
    assert plant.site.verify().ok


def test_the_time_to_target_is_that_of_the_drying_curve(tmp_path, serve, tab):
    """From 25 % toward 5 % at 0.5 an hour, 13 % takes ln(20 / 8) / 0.5 h = 110 min."""
    plant = Plant(tmp_path, serve, [drying()], type="RecirculatingBatchDryer")
    plant.send(a=60)
    plant.server.call(plant.server.live.lab("north", {"moisture": 25}, at(30), "lab"))
    plant.send(20, a=60)
    page = tab.log_in(plant.site, plant.server.url, "auditor")
    tab.open("/dryers/north")
    expect(page.get_by_role("region", name="Forecast")).to_contain_text("1 h 40 min to moisture 13 %, at 09:50")
    expect(page.get_by_role("button", name="Enter a lab result")).to_have_count(0)
    tab.check_page("dryer-forecast")
    tab.open("/overview")
    row = page.get_by_role("row", name="north")
    expect(row).to_contain_text(re.compile(r"Drying.*23.4 %.*Good.*Target in 1 h 40 min", re.S))
    tab.check_page("overview-drying")


def test_a_dryer_without_a_frame_is_no_alarm_until_its_readings_stop(tmp_path, serve, tab):
    site, clock = make_site(tmp_path), StillClock()
    server = serve(site, clock)
    server.post({"signals": {"a": 30, "b": 20, "c": 20}})
    page = tab.log_in(site, server.url, "engineer")
    tab.open("/overview")
    row = page.get_by_role("row", name="north")
    expect(row).to_contain_text(re.compile("No frame.*No value.*Train one", re.S))
    expect(row).to_have_class("normal")
    clock.advance(91)
    expect(row).to_have_class("bad")


def test_a_sensor_is_taken_out_of_service_and_a_period_is_marked_invalid(plant, tab):
    page = tab.log_in(plant.site, plant.server.url, "operator")
    plant.send(20, a=None)
    tab.open("/dryers/north")
    dialog, toast = page.get_by_role("dialog"), page.locator("#toast")
    for status, frame in (("Out of service", "spare"), ("Back in service", "main")):
        page.get_by_role("button", name="Report on a sensor").click()
        dialog.get_by_label(status).check()
        dialog.get_by_label("Reason").fill("a loose wire")
        page.get_by_role("button", name="Record it").click()
        expect(toast).to_contain_text("a is out of service" if frame == "spare" else "a is in service")
        assert plant.send(20)["frame"].startswith(frame)
    page.get_by_role("button", name="Mark a period invalid").click()
    dialog.get_by_label("Reason").fill("cleaning")
    dialog.get_by_label("From").fill("2024-03-04T08:25")
    dialog.get_by_label("To", exact=True).fill("2025-03-04T09:00")
    page.get_by_role("button", name="Mark it invalid").click()
    expect(dialog).to_contain_text("ends over a day from now")
    tab.check_page("dialog-invalid")
    dialog.get_by_label("To", exact=True).fill("2024-03-04T09:00")
    page.get_by_role("button", name="Mark it invalid").click()
    expect(toast).to_contain_text("The period is marked invalid")
    assert plant.send()["reason_code"] == "invalid_period"


def test_a_click_on_the_trend_asks_for_that_estimate_and_zooming_asks_anew(plant, tab):
    page = tab.log_in(plant.site, plant.server.url, "operator")
    plant.send(100)
    peak = plant.send(b=31, c=None, a=75)
    plant.send(100)
    plant.site.estimate("north", [block([80.0], [20.0], [20.0])])
    tab.open("/dryers/north")
    expect(page.get_by_role("link", name="highest")).to_have_attribute("href", f"/console/estimates/{peak['id']}")
    zoomed = "start=2024-03-04T08%3A10%3A30Z&end=2024-03-04T09%3A10%3A30Z"
    for button, asked in (("2 h", "hours=2"), ("Zoom in", zoomed)):
        drawn = page.locator(".trend .plot").get_attribute("data-drawn")
        with page.expect_request(lambda request, asked=asked: request.url.endswith(asked)):
            page.get_by_role("button", name=button, exact=True).click()
        expect(page.locator(".trend .plot")).not_to_have_attribute("data-drawn", drawn)
    area = page.locator(".trend .area").bounding_box()
    page.mouse.move(area["x"] + area["width"] / 4, area["y"] + 50)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] * 3 / 4, area["y"] + 50, steps=3)
    drawn = page.locator(".trend .plot").get_attribute("data-drawn")
    with page.expect_request(re.compile("start=2024-03-04T08%3A25.*&end=2024-03-04T08%3A55")):
        page.mouse.up()
    expect(page.locator(".trend .plot")).not_to_have_attribute("data-drawn", drawn)
    tab.check_page("dryer-zoomed")
    page.route("**/estimates/*", lambda route: route.fulfill(body="a trace"))
    page.locator(".trend .markers a").first.click()
    expect(page).to_have_url(re.compile(f"/console/estimates/{peak['id']}$"))


def test_of_two_hundred_dryers_the_abnormal_come_first_and_one_can_be_found(tmp_path, serve, tab):
    data = site_data(type="BeltDryer") | {"limits": LIMITS}
    data["dryers"] = {f"belt-{number:03}": dict(data["dryers"]["north"]) for number in range(200)}
    site = make_site(tmp_path, frame_data("main", 10, slope=0.1), data=data)
    server = serve(site, StillClock())
    for number in range(200):
        server.post({"signals": {"a": {77: 60, 150: None}.get(number, 30)}}, f"belt-{number:03}")
    page = tab.log_in(site, server.url, "operator")
    tab.open("/overview")
    names = page.locator("tbody th a")
    expect(names).to_have_count(200)
    assert names.all_inner_texts()[:3] == ["belt-150", "belt-077", "belt-000"]
    expect(page.get_by_text("2 of 200")).to_be_visible()
    page.get_by_role("searchbox").fill("belt-07")
    expect(names).to_have_count(10)
    tab.check_page("overview-many")
