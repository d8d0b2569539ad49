"""Why a value moved, on the dryer's page and over HTTP."""

import pytest
from playwright.sync_api import expect

from tests.adapters.console.test_operator import Plant


def test_the_dryers_page_and_the_api_say_why_it_moved(tmp_path, serve, tab):
    plant = Plant(tmp_path, serve)
    page = tab.log_in(plant.site, plant.server.url, "operator")
    plant.send(100)
    plant.send(20, a=45)
    latest = plant.send(20, a=None)
    tab.open("/dryers/north")
    page.get_by_role("button", name="Why it moved").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("button", name="hour", exact=True).click()
    expect(dialog).to_contain_text("moisture went from 13.0")
    for cause, added in [("a change of frame", "-2.5"), ("a", "+1.5"), ("In all", "-1.0")]:
        expect(dialog.get_by_role("row", name=f"{cause} {added} %", exact=True)).to_be_visible()
    tab.check_page("dryer-movement")

    address = f"/v1/estimates/{latest['id']}/movement"
    assert plant.server.auditor.get(address, params={"since": "1h"}).json()["parts"] == [
        {"cause": "frame", "name": None, "added": pytest.approx(-2.5)},
        {"cause": "signal", "name": "a", "added": pytest.approx(1.5)},
    ]
    assert plant.server.auditor.get(address, params={"since": "2100-01-01T00:00"}).status_code == 422
