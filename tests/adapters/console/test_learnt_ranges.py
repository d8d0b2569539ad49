"""Learnt ranges, the conditions for good, and a person's word on the lab's level, in each interface."""

import re

import pytest
from playwright.sync_api import expect

from dryframe.ontology.refusal import Refused
from tests.adapters.console.test_operator import Plant
from tests.engine.inference.correction.test_correction import frame
from tests.engine.inference.correction.test_quality import CORRECTION, VALIDATED
from tests.support.plant import dryframe
from tests.support.server import at

INPUTS = {name: {"range": [10, 30], "tolerated": [0, 40]} for name in "ab"}  # b has no weight


@pytest.fixture
def plant(tmp_path, serve):
    return Plant(tmp_path, serve, [frame(correction=CORRECTION, inputs=INPUTS, evidence=VALIDATED)])


def hours(plant, count, moisture, **signals):
    """Hours at the same readings, each with a lab result. Returns the last estimate."""
    for _ in range(count):
        plant.send(110, **signals)
        result = {"time": at(plant.seconds).isoformat(), "values": {"moisture": moisture}}
        plant.server.operator.post("/v1/dryers/north/lab", json=result).raise_for_status()
        last = plant.send(10, **signals)
    return last


def test_learnt_ranges_and_conditions_are_shown_on_the_dryer_and_in_a_trace(plant, tab):
    first = plant.send(a=20)
    hours(plant, 2, 12.0, a=20)
    last = hours(plant, 4, 13.8, a=38, b=35)
    assert last["quality"] == "good"
    printed = dryframe(plant.site.store.folder, "trace", last["id"]).out
    assert re.search(r"\na +10, 30 +10, 38 +°C +10\n", printed)
    assert re.search(r"recent result +yes", printed)
    assert re.search(r"recent result +NO +no lab result", dryframe(plant.site.store.folder, "trace", first["id"]).out)

    page = tab.log_in(plant.site, plant.server.url, "operator")
    tab.open("/dryers/north")
    row = page.locator("table.inputs").get_by_role("row", name=re.compile("^a "))
    expect(row).to_contain_text(re.compile(r"38 °C\s+10 to 30\s°C\s*learnt 10 to 38\s°C\s+In the learnt range"))
    expect(row.locator(".gauge .learnt")).to_be_visible()
    tab.check_page("dryer-learnt")
    tab.open("/overview")
    expect(page.get_by_role("row", name="north")).to_contain_text(
        re.compile(r"Good.*90 % interval 1\d.\d to 1\d.\d %", re.S)
    )
    tab.open(f"/estimates/{last['id']}")
    expect(page.locator("#ranges").get_by_role("row", name=re.compile("^a "))).to_contain_text("10 to 38")
    tab.check_page("trace-learnt")
    tab.open(f"/estimates/{first['id']}")
    expect(page.locator("#conditions").get_by_role("row", name="recent lab result").locator(".badge")).to_have_text(
        "No"
    )


def stepped(plant):
    hours(plant, 3, 12.0, a=20)
    assert hours(plant, 2, 15.0, a=20)["reason_code"].startswith("lab_level")


def assert_accepted(plant):
    estimate = plant.send(a=20)
    assert (estimate["quality"], estimate["value"]) == ("good", pytest.approx(15, abs=0.3))


@pytest.mark.long
def test_an_operator_accepts_the_labs_level_in_the_console(plant, tab):
    stepped(plant)
    page = tab.log_in(plant.site, plant.server.url, "operator")
    tab.open("/dryers/north")
    page.get_by_role("button", name="Accept the lab's level").click()
    page.locator("#accept-level").get_by_label("Reason").fill("new oven")
    tab.check_page("dryer-accept-level")
    page.get_by_role("button", name="Accept it").click()
    expect(page.get_by_role("button", name="Accept the lab's level")).to_have_count(0)
    assert_accepted(plant)


def test_the_labs_level_is_accepted_once_and_only_after_a_step(plant):
    def accept(role="operator", **body):
        return getattr(plant.server, role).post("/v1/dryers/north/lab/accept", json={"reason": "new oven"} | body)

    folder = plant.site.store.folder
    assert "No step" in dryframe(folder, "lab", "accept", "north", "--reason", "too early").out
    stepped(plant)
    with pytest.raises(Refused, match="takes a reason"):
        plant.site.accept_lab_level("north", reason=" ")
    assert (accept("ppcs").status_code, accept(output="water").status_code) == (403, 422)
    assert [accept(output="moisture").json()["recorded"], accept().json()["recorded"]] == [True, False]
    assert_accepted(plant)
    assert hours(plant, 2, 18.5, a=20)["quality"] == "uncertain"
    assert "is accepted" in dryframe(folder, "lab", "accept", "north", "moisture", "--reason", "again").out
    assert plant.send(a=20)["quality"] == "good"
    assert plant.site.verify().ok
