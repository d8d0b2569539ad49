"""`dryframe serve` in an empty folder, and the set-up in the browser from there to a live estimate."""

import json
import re
import time
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from dryframe.engine import Site
from tests.support.browser import PASSWORD
from tests.support.first_start import NewUser, started
from tests.support.requirements import CASES, need_cases
from tests.support.server import serve_command

FIVE_MINUTES = 300


def write_log(path):
    """One made-up file with readings and lab results, in which moisture = 30 − 0.2 × heat, and dates are ambiguous."""
    rng, start = np.random.default_rng(0), datetime(2024, 3, 4, tzinfo=UTC)
    heat = 75 + 12 * np.sin(np.arange(700) / 23) + 5 * np.sin(np.arange(700) / 7)
    lines = ["Time,Heat,Fan,Moisture"]
    for row, value in enumerate(heat):
        result = f"{30 - 0.2 * value + rng.normal(0, 0.05):.2f}" if row % 8 == 0 else ""
        lines.append(f"{start + timedelta(minutes=row):%d/%m/%Y %H:%M},{value:.2f},{rng.normal(50, 2):.1f},{result}")
    path.write_text("\n".join(lines))
    return path


def send_example(page, **readings):
    """Send the example request as the page shows it, with readings in place of its nulls."""
    expect(page.locator("#token")).to_be_visible()
    head, body = page.locator("#example").inner_text().split("\n\n", 1)
    request, *headers = head.splitlines()
    sample = json.loads(body)
    assert sample["signals"] == dict.fromkeys(readings)
    headers = dict(header.split(": ") for header in headers)
    return httpx.request(*request.split(), headers=headers, json={"signals": readings}, trust_env=False, timeout=60)


def test_one_command_and_one_file_give_a_live_estimate(tmp_path, tab):
    (folder := tmp_path / "plant").mkdir()
    log, page, user = write_log(tmp_path / "log.csv"), tab.page, NewUser(tab.page)
    with started(folder) as server:
        assert server.nobody.get("/v1/dryers").status_code == 503
        wrong = {"key": "guess", "name": "Eve", "password": PASSWORD, "again": PASSWORD}
        assert "earlier start" in server.nobody.post("/console/welcome", data=wrong).json()["refused"]
        page.goto(server.link)
        assert not list(folder.iterdir())
        user.register(server.link)
        user.add_files("Line 2", log, then="A question about the files")
        user.click("Day first", role="radio")
        user.click("Read the files this way", "Check how the columns were read")
        expect(page.get_by_text("4 March 2024, 00:00").first).to_be_visible()
        user.choose("Unit of Heat", "°C")
        user.choose("Moisture basis of Moisture", "Dry basis")
        tab.check_page("setup-columns")
        user.click("Next: describe the dryer", "Describe Line_2")
        user.choose("Type of dryer", "Belt dryer")
        user.click("Save the dryer", "limits")
        user.type("Highest moisture", "16,5")
        user.train_and_go_live()
        assert float(user.estimate({"heat": 70, "fan": 50}).split()[0]) == pytest.approx(16, abs=0.5)
        user.click("Make a token")
        (estimate,) = send_example(page, heat=70, fan=50).json()["estimates"]
        assert (estimate["value"], estimate["basis"]) == (pytest.approx(16, abs=0.5), "dry")
        user.sees("Readings are arriving")
        user.click("Estimate now")
        expect(page.get_by_role("alert").last).to_contain_text("would be mixed in")
        again = wrong | {"key": server.link.partition("=")[2]}
        assert "works only once" in server.nobody.post("/console/welcome", data=again).text
        page.goto("about:blank")
    with Site(folder) as site:
        assert [account.name for account in site.accounts.listed()] == ["Kadri"]
        assert site.trace(1).recorded_by == "Kadri"
        dryer = site.store.declared_site().dryers["Line_2"]
        assert (dryer.signals["heat"].unit, dryer.limits["Material"]["moisture"].max) == ("degC", 16.5)


@pytest.mark.long
def test_the_grain_dryer_and_then_the_belt_dryer_are_live_within_five_minutes_each(tmp_path, tab):
    need_cases()
    grain, belt = CASES / "accuracy/grain/oats-1", CASES / "accuracy/belt-products"
    page, user, began = tab.page, NewUser(tab.page), time.monotonic()

    def estimate_unseen(case, name, row):
        """Type in a row that training has not seen, and hold the estimate against the lab's range."""
        readings = pl.read_csv(case / "test.csv").row(row, named=True)
        if product := readings.pop("material", None):
            user.choose("Product", product)
        shown = user.estimate({key: value for key, value in readings.items() if key not in ("time", "batch")})
        results, seconds = pl.read_csv(case / "train-lab.csv")[:, -1], time.monotonic() - began
        print(f"\n{name}: {shown} after {seconds:.0f} s and {user.clicks} clicks")
        assert results.min() < float(shown.split()[0]) < results.max()
        assert seconds < FIVE_MINUTES

    with started(tmp_path) as server:
        user.register(server.link)
        user.add_files("Grain", grain / "train.csv", grain / "train-lab.csv")
        user.choose("Time zone of the plant", "Europe/Tallinn")
        user.choose("unit is unknown", "take °C")
        user.click("Next: describe the dryer", "Describe")
        user.choose("Type of dryer", "Recirculating batch dryer")
        user.choose("Material", "Grain")
        user.click("Save the dryer", "limits")
        user.type("Highest moisture", 14)
        user.train_and_go_live()
        estimate_unseen(grain, "grain", 130)
        first, began, user.clicks = (tmp_path / "site.yaml").read_text(), time.monotonic(), 0
        user.click("Set-up", "Set-up", role="link")
        user.click("Add a dryer", role="link")
        user.add_files("Belt", belt / "train.csv", belt / "train-lab.csv", then="A question about the files")
        user.click(re.compile("^UTC$"), role="radio")  # its invented clock has the hour that Tallinn's leaves out
        user.click("Read the files this way")
        expect(page.get_by_text("do the lab's times keep")).to_be_visible()
        user.click(re.compile("^UTC$"), role="radio")
        user.click("Read the files this way", "Check how the columns were read")
        user.choose("Moisture basis of y", "Wet basis")
        user.click("Next: describe the dryer", "Describe")
        user.choose("Type of dryer", "Belt dryer")
        user.click("Save the dryer", "limits")
        for product, highest in {"IBC": 12.5, "SL300": 13, "SS100": 12}.items():
            user.type(f"Highest moisture of {product}", highest)
        user.train_and_go_live()
        estimate_unseen(belt, "belt", 0)
        page.goto("about:blank")
    lines = iter((tmp_path / "site.yaml").read_text().splitlines())
    assert all(line in lines for line in first.splitlines())
    with Site(tmp_path) as site:
        limits = {
            key: material.limits["moisture"].max
            for key, material in site.plan("Belt").materials.items()
            if material.limits.get("moisture") and material.limits["moisture"].max
        }
    assert limits == {"ibc": 12.5, "sl300": 13, "ss100": 12}


@pytest.mark.long
def test_a_set_up_outlasts_restarts_going_back_and_mistakes(tmp_path, tab):
    (folder := tmp_path / "plant").mkdir()
    log, page, user = write_log(tmp_path / "log.csv"), tab.page, NewUser(tab.page)
    (junk := tmp_path / "notes.txt").write_text("Call the miller.\nOrder gas.\n")
    tab.expected += ["ERR_CONNECTION", "ERR_EMPTY_RESPONSE"]

    def refused(button, words, name):
        user.click(button)
        expect(page.locator(".refusal")).to_contain_text(words, timeout=90_000)
        tab.check_page(name)

    with started(folder) as server:
        first_link = server.link
    with started(folder) as server:
        page.goto(f"{server.url}/console/welcome?{first_link.partition('?')[2]}")
        user.sees("Open the newest link")
        tab.check_page("setup-old-link")
        page.goto(server.link)
        tab.check_page("setup-welcome")
        user.register(server.link)
        user.sees("Add the dryer's files")
        tab.check_page("setup-files-empty")
        user.add_files("north", log, junk, then="The files cannot be read yet")
        tab.check_page("setup-unreadable")
        user.click("Back", role="link")
        user.drop(log)  # the same again
        expect(page.get_by_role("button", name="Remove")).to_have_count(2)
        tab.check_page("setup-files")
        with page.expect_event("load"):
            user.click("Remove notes.txt")
        user.click("Next: check the columns", "A question about the files")
        refused("Read the files this way", "Answer the question first", "setup-question")
        user.type("own clock", "Mars")
        refused("Read the files this way", '"Mars" is unknown', "setup-question-refused")
        user.type("own clock", "")
        user.click("Month first", role="radio")
        user.click("Read the files this way", "Check how the columns were read")
        page.goto(server.link)
        user.sees("Welcome back")
        tab.check_page("setup-link-used")
        user.click("Go on", "Set-up", role="link")
    expect(page.get_by_text("No connection to the server")).to_be_visible()
    tab.check_page("setup-disconnected")
    with serve_command(folder, {}) as server:
        page.goto(server.url)
        user.type("Name", "Kadri")
        user.type("Password", PASSWORD)
        user.click("Log in", "Set-up")
        tab.check_page("setup-unfinished")
        user.click("Continue", "Describe north", role="link")
        user.choose("Type of dryer", "Rotary dryer")
        user.type("a material of your own", "wood chips")
        user.choose("It is running", "while heat")
        user.type("Threshold", 500)
        refused("Save the dryer", "would never count as running", "setup-dryer-refused")
        assert "dryers: {}" in (folder / "site.yaml").read_text()
        user.type("Threshold", 40)
        user.click("Save the dryer", "limits")
        user.type("Lowest moisture", 17)
        user.type("Highest moisture", 16)
        refused("Next: train", "the lowest must be below the highest", "setup-limits-refused")
        user.type("Lowest moisture", 0.12)
        user.type("Highest moisture", 0.16)
        user.click("Next: train")
        expect(page.get_by_text("A limit of moisture is far from all that the files show")).to_be_visible()
        user.type("Lowest moisture", 12)
        user.type("Highest moisture", 16)
        user.click("Next: train", "Training")
        user.click("Go live", "Go live with", role="link")
        expect(page.get_by_text("Nothing has been trained yet")).to_be_visible()
        tab.check_page("setup-untrained")
        user.click("Columns", "Check how", role="link")
        user.choose("Unit of Heat", "°C")
        user.type("Name of Fan", "heat")
        refused("Next: describe", "“Heat” and “Fan” both have the name heat", "setup-columns-refused")
        user.type("Name of Fan", "fan speed")
        user.click("Next: describe", "Describe")
        user.click("Save the dryer", "limits")
        user.click("Next: train", "Training")
        user.click(re.compile("^Train$"))
        user.click("Next: go live", "Go live with", role="link")
        tab.check_page("setup-go-live")
        going_live = page.url
        user.click("Columns", "Check how", role="link")
        user.choose("Unit of Heat", "°F")
        user.choose("Order in a date", "Day first: 03/04 is 3 April")
        user.click("Next: describe", "Describe")
        user.click("Save the dryer", "limits")
        expect(page.get_by_label("Lowest moisture").first).to_have_value("12")
        page.goto(going_live)
        expect(page.get_by_text("It needs training again")).to_be_visible()
        user.click("Limits", "limits", role="link")
        user.train_and_go_live()
        tab.check_page("setup-waiting")
        refused("Estimate now", "Type in what the dryer's panel shows", "setup-readings-refused")
        assert user.estimate({"heat": 20, "fan_speed": 50}) == "No estimate"  # it is not running
        user.click("Make a token")
        assert send_example(page, heat=70, fan_speed=50).status_code == 200
        tab.check_page("setup-readings")
        token = page.locator("#token").inner_text()
        with page.expect_event("load"):
            user.click("Revoke")
        assert token not in page.content()
        assert server.nobody.get("/v1/dryers", headers={"authorization": f"Bearer {token}"}).status_code == 401
        page.goto(f"{server.url}/console/setup/dryers/north/limits")
        user.type("Lowest moisture", "")
        with page.expect_event("load"):
            user.click("Save the limits")
        page.goto(going_live)
        user.sees("north is live")
    expect(page.get_by_text("nothing is known of the readings")).to_be_visible()
    tab.check_page("setup-readings-disconnected")
    page.goto("about:blank")
    with Site(folder) as site:
        declared = site.store.declared_site()
        north = declared.dryers["north"]
        assert (declared.classes, north.running, north.signals["heat"].unit) == (
            {"WoodChips": "Material"},
            "heat > 40",
            "degF",
        )
        limit = north.limits["WoodChips"]["moisture"]
        assert (limit.min, limit.max) == (None, 16)
